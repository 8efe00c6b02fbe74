; Runs a program of commands on a pool of threads, without Python.
;
; The pool is an array of 64-bit words, and fields that different threads write lie on different
; cache lines:
;    0 generation   1 function   2 arguments   3 scratch   4 scratch stride   5 threads
;    6 threads started   7 launches so far
;   16 tasks unfinished   32 sleepers   33 threads numbered   48 mutex   64 condition
;   80 + 16 t   thread t's unclaimed tasks: the next in the low half, the end in the high half
;
; The functions @pause, @get_float_mode, @set_float_mode and @flushing come from the file for the
; architecture.

declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_broadcast(ptr)
declare i32 @usleep(i32)
declare i32 @clock_gettime(i32, ptr)
declare ptr @memmove(ptr, ptr, i64)
declare i64 @write(i32, ptr, i64)

define internal i64 @word(ptr %array, i64 %number) {
  %at = getelementptr i64, ptr %array, i64 %number
  %value = load i64, ptr %at
  ret i64 %value
}

define internal ptr @slot(ptr %pool, i64 %thread) {
  %offset = shl i64 %thread, 4
  %number = add i64 %offset, 80
  %at = getelementptr i64, ptr %pool, i64 %number
  ret ptr %at
}

; Nanoseconds on the given clock.
define internal i64 @now(i64 %clock) {
  %time = alloca [2 x i64]
  %id = trunc i64 %clock to i32
  call i32 @clock_gettime(i32 %id, ptr %time)
  %seconds = load i64, ptr %time
  %fraction = call i64 @word(ptr %time, i64 1)
  %whole = mul i64 %seconds, 1000000000
  %total = add i64 %whole, %fraction
  ret i64 %total
}

; One turn of a wait. After long spinning, whoever is waited for may need this core. A nap gives it
; up without losing this thread's share of it to other processes, as sched_yield would.
define internal void @relax(i64 %turn) {
  %long = icmp ugt i64 %turn, 30000
  br i1 %long, label %nap, label %spin
nap:
  call i32 @usleep(i32 10)
  ret void
spin:
  call void @pause()
  ret void
}

; Takes a task from a slot, or gives -1. The owner takes from the front and others from the back.
define internal i64 @claim(ptr %slot, i1 %own) {
entry:
  br label %try
try:
  %range = load atomic i64, ptr %slot acquire, align 8
  %next = and i64 %range, 4294967295
  %end = lshr i64 %range, 32
  %any = icmp ult i64 %next, %end
  br i1 %any, label %take, label %none
take:
  %change = select i1 %own, i64 1, i64 -4294967296
  %rest = add i64 %range, %change
  %outcome = cmpxchg ptr %slot, i64 %range, i64 %rest acq_rel acquire
  %won = extractvalue { i64, i1 } %outcome, 1
  br i1 %won, label %taken, label %try
taken:
  %last = sub i64 %end, 1
  %task = select i1 %own, i64 %next, i64 %last
  ret i64 %task
none:
  ret i64 -1
}

; Runs the thread's own tasks, then any that others have not reached.
define internal void @work(ptr %pool, i64 %thread) {
entry:
  %threads = call i64 @word(ptr %pool, i64 5)
  %unfinished = getelementptr i64, ptr %pool, i64 16
  br label %look
look:
  %distance = phi i64 [0, %entry], [%distance, %run], [%further, %advance]
  %sum = add i64 %thread, %distance
  %owner = urem i64 %sum, %threads
  %slot = call ptr @slot(ptr %pool, i64 %owner)
  %own = icmp eq i64 %distance, 0
  %task = call i64 @claim(ptr %slot, i1 %own)
  %found = icmp sge i64 %task, 0
  br i1 %found, label %run, label %advance
run:
  ; The claim holds the launch open, so only now is it safe to read which launch that is.
  %function.at = getelementptr i64, ptr %pool, i64 1
  %function = load ptr, ptr %function.at
  %arguments.at = getelementptr i64, ptr %pool, i64 2
  %arguments = load ptr, ptr %arguments.at
  %base.at = getelementptr i64, ptr %pool, i64 3
  %base = load ptr, ptr %base.at
  %stride = call i64 @word(ptr %pool, i64 4)
  %offset = mul i64 %stride, %thread
  %scratch = getelementptr i8, ptr %base, i64 %offset
  call void %function(ptr %arguments, i64 %task, ptr %scratch)
  atomicrmw sub ptr %unfinished, i64 1 release
  br label %look
advance:
  %further = add i64 %distance, 1
  %more = icmp ult i64 %further, %threads
  br i1 %more, label %look, label %done
done:
  ret void
}

define internal void @sleep_during(ptr %pool, i64 %generation) {
entry:
  %sleepers = getelementptr i64, ptr %pool, i64 32
  %mutex = getelementptr i64, ptr %pool, i64 48
  %condition = getelementptr i64, ptr %pool, i64 64
  call i32 @pthread_mutex_lock(ptr %mutex)
  atomicrmw add ptr %sleepers, i64 1 seq_cst
  br label %test
test:
  %current = load atomic i64, ptr %pool seq_cst, align 8
  %same = icmp eq i64 %current, %generation
  br i1 %same, label %wait, label %awake
wait:
  call i32 @pthread_cond_wait(ptr %condition, ptr %mutex)
  br label %test
awake:
  atomicrmw sub ptr %sleepers, i64 1 seq_cst
  call i32 @pthread_mutex_unlock(ptr %mutex)
  ret void
}

; A worker spins between launches for about a millisecond, and then sleeps.
define internal ptr @worker(ptr %pool) {
entry:
  %numbered = getelementptr i64, ptr %pool, i64 33
  %earlier = atomicrmw add ptr %numbered, i64 1 monotonic
  %thread = add i64 %earlier, 1
  %mode = call i64 @get_float_mode()
  %flushing = call i64 @flushing(i64 %mode)
  call void @set_float_mode(i64 %flushing)
  br label %serve
serve:
  %seen = load atomic i64, ptr %pool acquire, align 8
  call void @work(ptr %pool, i64 %thread)
  br label %watch
watch:
  %turn = phi i64 [0, %serve], [%next, %idle]
  %generation = load atomic i64, ptr %pool acquire, align 8
  %same = icmp eq i64 %generation, %seen
  br i1 %same, label %idle, label %serve
idle:
  call void @relax(i64 %turn)
  %next = add i64 %turn, 1
  %patient = icmp ult i64 %next, 30000
  br i1 %patient, label %watch, label %sleep
sleep:
  call void @sleep_during(ptr %pool, i64 %seen)
  br label %serve
}

; A thread that cannot be made does no harm: the others take its tasks.
define internal void @start_workers(ptr %pool) {
entry:
  %handle = alloca i64
  %mutex = getelementptr i64, ptr %pool, i64 48
  %condition = getelementptr i64, ptr %pool, i64 64
  call i32 @pthread_mutex_init(ptr %mutex, ptr null)
  call i32 @pthread_cond_init(ptr %condition, ptr null)
  %threads = call i64 @word(ptr %pool, i64 5)
  %started = getelementptr i64, ptr %pool, i64 6
  store i64 %threads, ptr %started
  br label %start
start:
  %number = phi i64 [1, %entry], [%next, %start]
  call i32 @pthread_create(ptr %handle, ptr null, ptr @worker, ptr %pool)
  %next = add i64 %number, 1
  %more = icmp ult i64 %next, %threads
  br i1 %more, label %start, label %done
done:
  ret void
}

define internal void @announce(ptr %pool) {
entry:
  atomicrmw add ptr %pool, i64 1 seq_cst
  %started = call i64 @word(ptr %pool, i64 6)
  %first = icmp eq i64 %started, 0
  br i1 %first, label %start, label %check
start:
  call void @start_workers(ptr %pool)
  ret void
check:
  %sleepers.at = getelementptr i64, ptr %pool, i64 32
  %sleepers = load atomic i64, ptr %sleepers.at seq_cst, align 8
  %any = icmp ne i64 %sleepers, 0
  br i1 %any, label %wake, label %done
wake:
  %mutex = getelementptr i64, ptr %pool, i64 48
  %condition = getelementptr i64, ptr %pool, i64 64
  call i32 @pthread_mutex_lock(ptr %mutex)
  call i32 @pthread_cond_broadcast(ptr %condition)
  call i32 @pthread_mutex_unlock(ptr %mutex)
  br label %done
done:
  ret void
}

; Each thread is dealt a run of tasks, so that it meets the same data in kernel after kernel.
define internal void @launch(ptr %pool, ptr %function, ptr %arguments, i64 %tasks) {
entry:
  %count.at = getelementptr i64, ptr %pool, i64 7
  %threads = call i64 @word(ptr %pool, i64 5)
  %one.task = icmp eq i64 %tasks, 1
  %one.thread = icmp eq i64 %threads, 1
  %serial = or i1 %one.task, %one.thread
  %count = load i64, ptr %count.at
  %count.next = add i64 %count, 1
  store i64 %count.next, ptr %count.at
  br i1 %serial, label %alone, label %publish
alone:
  %task = phi i64 [0, %entry], [%task.next, %alone]
  %scratch.at = getelementptr i64, ptr %pool, i64 3
  %scratch = load ptr, ptr %scratch.at
  call void %function(ptr %arguments, i64 %task, ptr %scratch)
  %task.next = add i64 %task, 1
  %more.tasks = icmp ult i64 %task.next, %tasks
  br i1 %more.tasks, label %alone, label %done
publish:
  %function.at = getelementptr i64, ptr %pool, i64 1
  store ptr %function, ptr %function.at
  %arguments.at = getelementptr i64, ptr %pool, i64 2
  store ptr %arguments, ptr %arguments.at
  %unfinished = getelementptr i64, ptr %pool, i64 16
  store atomic i64 %tasks, ptr %unfinished monotonic, align 8
  br label %deal
deal:
  %thread = phi i64 [0, %publish], [%thread.next, %deal]
  %first = phi i64 [0, %publish], [%end, %deal]
  %thread.next = add i64 %thread, 1
  %scaled = mul i64 %thread.next, %tasks
  %end = udiv i64 %scaled, %threads
  %high = shl i64 %end, 32
  %range = or i64 %high, %first
  %slot = call ptr @slot(ptr %pool, i64 %thread)
  store atomic i64 %range, ptr %slot release, align 8
  %more.threads = icmp ult i64 %thread.next, %threads
  br i1 %more.threads, label %deal, label %join
join:
  call void @announce(ptr %pool)
  call void @work(ptr %pool, i64 0)
  br label %wait
wait:
  %turn = phi i64 [0, %join], [%turn.next, %idle]
  %left = load atomic i64, ptr %unfinished acquire, align 8
  %finished = icmp eq i64 %left, 0
  br i1 %finished, label %done, label %idle
idle:
  call void @relax(i64 %turn)
  %turn.next = add i64 %turn, 1
  br label %wait
done:
  ret void
}

; The dataset queue's ring is laid out in runtime/state/queue.py. This gives its next slot, or null.
define internal ptr @front(ptr %ring) {
  %taken = load i64, ptr %ring
  %filled.at = getelementptr i64, ptr %ring, i64 8
  %filled = load atomic i64, ptr %filled.at acquire, align 8
  %place = and i64 %taken, 63
  %slots = getelementptr i64, ptr %ring, i64 16
  %slot = getelementptr [2 x i64], ptr %slots, i64 %place
  %empty = icmp eq i64 %taken, %filled
  %front = select i1 %empty, ptr null, ptr %slot
  ret ptr %front
}

define internal void @pop(ptr %ring) {
entry:
  %before = atomicrmw add ptr %ring, i64 1 seq_cst
  %filled.at = getelementptr i64, ptr %ring, i64 8
  %filled = load atomic i64, ptr %filled.at seq_cst, align 8
  %held = sub i64 %filled, %before
  %left = sub i64 %held, 1
  %level = call i64 @word(ptr %ring, i64 9)
  %low = icmp sle i64 %left, %level
  br i1 %low, label %wake, label %done
wake:
  %pipe.wide = call i64 @word(ptr %ring, i64 10)
  %pipe = trunc i64 %pipe.wide to i32
  call i64 @write(i32 %pipe, ptr %ring, i64 1)
  br label %done
done:
  ret void
}

; Starts a scan's next turn, if it has one. Its table is laid out in turns.py.
define internal i1 @turn(ptr %program, i64 %start, i64 %end) {
entry:
  %table = getelementptr i64, ptr %program, i64 %start
  %taken = load i64, ptr %table
  %count = call i64 @word(ptr %table, i64 1)
  %more = icmp slt i64 %taken, %count
  br i1 %more, label %take, label %done
take:
  %taken.next = add i64 %taken, 1
  store i64 %taken.next, ptr %table
  %first = call i64 @word(ptr %table, i64 2)
  %direction = call i64 @word(ptr %table, i64 3)
  %distance = mul i64 %taken, %direction
  %row = add i64 %first, %distance
  %entries = add i64 %start, 4
  br label %test
test:
  %number = phi i64 [%entries, %take], [%number.next, %aim]
  %any = icmp ult i64 %number, %end
  br i1 %any, label %aim, label %done
aim:
  %item = getelementptr i64, ptr %program, i64 %number
  %slot = load i64, ptr %item
  %base = call i64 @word(ptr %item, i64 1)
  %stride = call i64 @word(ptr %item, i64 2)
  %offset = mul i64 %row, %stride
  %address = add i64 %base, %offset
  %target = getelementptr i64, ptr %program, i64 %slot
  store i64 %address, ptr %target
  %number.next = add i64 %number, 3
  br label %test
done:
  ret i1 %more
}

; Copies a tape's entry to or from the buffers that a table lists: after the address of the tape's
; name and their count, an address and a number of bytes for each.
define internal void @transfer(ptr %slot, ptr %table, i1 %inward) {
entry:
  %count = call i64 @word(ptr %table, i64 1)
  %first = getelementptr i64, ptr %slot, i64 1
  br label %copy
copy:
  %done = phi i64 [0, %entry], [%number, %copy]
  %kept = phi ptr [%first, %entry], [%kept.next, %copy]
  %number = add i64 %done, 1
  %item = getelementptr [2 x i64], ptr %table, i64 %number
  %buffer = load ptr, ptr %item
  %bytes = call i64 @word(ptr %item, i64 1)
  %target = select i1 %inward, ptr %kept, ptr %buffer
  %source = select i1 %inward, ptr %buffer, ptr %kept
  call ptr @memmove(ptr %target, ptr %source, i64 %bytes)
  %kept.next = getelementptr i8, ptr %kept, i64 %bytes
  %more = icmp ult i64 %number, %count
  br i1 %more, label %copy, label %end
end:
  ret void
}

; A pool of tapes' entries is laid out in tapes.py. A slot starts with -2 while it is live.
define internal ptr @tape_slot(ptr %entries, i64 %number) {
  %base = load ptr, ptr %entries
  %stride = call i64 @word(ptr %entries, i64 2)
  %offset = mul i64 %number, %stride
  %slot = getelementptr i8, ptr %base, i64 %offset
  ret ptr %slot
}

; Fails if the pool is full.
define internal i1 @record(ptr %entries, ptr %table) {
entry:
  %used.at = getelementptr i64, ptr %entries, i64 3
  %free.at = getelementptr i64, ptr %entries, i64 4
  %free = load i64, ptr %free.at
  %any = icmp sge i64 %free, 0
  br i1 %any, label %reuse, label %test
reuse:
  %freed = call ptr @tape_slot(ptr %entries, i64 %free)
  %free.next = load i64, ptr %freed
  store i64 %free.next, ptr %free.at
  br label %fill
test:
  %used = load i64, ptr %used.at
  %slots = call i64 @word(ptr %entries, i64 1)
  %fits = icmp ult i64 %used, %slots
  br i1 %fits, label %extend, label %full
extend:
  %used.next = add i64 %used, 1
  store i64 %used.next, ptr %used.at
  br label %fill
fill:
  %number = phi i64 [%free, %reuse], [%used, %extend]
  %slot = call ptr @tape_slot(ptr %entries, i64 %number)
  store i64 -2, ptr %slot
  call void @transfer(ptr %slot, ptr %table, i1 true)
  %first = call i64 @word(ptr %entries, i64 5)
  %name = add i64 %first, %number
  %name.at = load ptr, ptr %table
  store i64 %name, ptr %name.at
  ret i1 true
full:
  ret i1 false
}

; Fails unless the name is that of a live entry in this pool.
define internal i1 @unwind(ptr %entries, ptr %table) {
entry:
  %name.at = load ptr, ptr %table
  %name = load i64, ptr %name.at
  %first = call i64 @word(ptr %entries, i64 5)
  %number = sub i64 %name, %first
  %used = call i64 @word(ptr %entries, i64 3)
  %inside = icmp ult i64 %number, %used
  br i1 %inside, label %test, label %refuse
test:
  %slot = call ptr @tape_slot(ptr %entries, i64 %number)
  %mark = load i64, ptr %slot
  %live = icmp eq i64 %mark, -2
  br i1 %live, label %take, label %refuse
take:
  call void @transfer(ptr %slot, ptr %table, i1 false)
  %free.at = getelementptr i64, ptr %entries, i64 4
  %free = load i64, ptr %free.at
  store i64 %free, ptr %slot
  store i64 %number, ptr %free.at
  ret i1 true
refuse:
  ret i1 false
}

; Runs commands of four words, which command_list.py describes, from number `start` on. It returns the
; number of the command that needs Python.
define i64 @kernel(ptr %pool, ptr %program, i64 %start, ptr %ring, i64 %clock, i64 %deadline) {
entry:
  %mode = call i64 @get_float_mode()
  %flushing = call i64 @flushing(i64 %mode)
  call void @set_float_mode(i64 %flushing)
  br label %fetch
fetch:
  %number = phi i64 [%start, %entry], [%following, %next], [%c, %jump]
  %following = add i64 %number, 1
  %command = getelementptr [4 x i64], ptr %program, i64 %number
  %code = load i64, ptr %command
  %a = call i64 @word(ptr %command, i64 1)
  %b = call i64 @word(ptr %command, i64 2)
  %c = call i64 @word(ptr %command, i64 3)
  %a.address = inttoptr i64 %a to ptr
  %b.address = inttoptr i64 %b to ptr
  switch i64 %code, label %leave [
    i64 1, label %launch  i64 2, label %copy  i64 3, label %jump  i64 4, label %test
    i64 5, label %poll    i64 6, label %peek  i64 7, label %read  i64 8, label %pop
    i64 9, label %stamp   i64 10, label %begin  i64 11, label %turn
    i64 12, label %record  i64 13, label %unwind
  ]
launch:
  call void @launch(ptr %pool, ptr %a.address, ptr %b.address, i64 %c)
  br label %next
copy:
  call ptr @memmove(ptr %a.address, ptr %b.address, i64 %c)
  br label %next
test:
  %flag = load i8, ptr %a.address
  %set = icmp ne i8 %flag, 0
  %sense = icmp ne i64 %b, 0
  %taken = icmp eq i1 %set, %sense
  br i1 %taken, label %jump, label %next
jump:
  br label %fetch
poll:
  %time = call i64 @now(i64 %clock)
  %late = icmp sgt i64 %time, %deadline
  br i1 %late, label %leave, label %next
peek:
  %front = call ptr @front(ptr %ring)
  %empty = icmp eq ptr %front, null
  br i1 %empty, label %leave, label %compare
compare:
  %signature = load i64, ptr %front
  %same = icmp eq i64 %signature, %b
  %answer = zext i1 %same to i8
  store i8 %answer, ptr %a.address
  br label %next
read:
  %batch = call ptr @front(ptr %ring)
  %table.at = getelementptr i64, ptr %batch, i64 1
  %table = load ptr, ptr %table.at
  %column.at = getelementptr i64, ptr %table, i64 %b
  %column = load ptr, ptr %column.at
  call ptr @memmove(ptr %a.address, ptr %column, i64 %c)
  br label %next
pop:
  call void @pop(ptr %ring)
  br label %next
stamp:
  %moment = call i64 @now(i64 %clock)
  %signed = mul i64 %moment, %b
  atomicrmw add ptr %a.address, i64 %signed monotonic
  %calls = getelementptr i64, ptr %a.address, i64 1
  atomicrmw add ptr %calls, i64 %c monotonic
  br label %next
begin:
  %taken.at = getelementptr i64, ptr %program, i64 %a
  store i64 0, ptr %taken.at
  br label %next
turn:
  %goes.on = call i1 @turn(ptr %program, i64 %a, i64 %b)
  br i1 %goes.on, label %next, label %jump
record:
  %recorded = call i1 @record(ptr %a.address, ptr %b.address)
  br i1 %recorded, label %next, label %leave
unwind:
  %unwound = call i1 @unwind(ptr %a.address, ptr %b.address)
  br i1 %unwound, label %next, label %leave
next:
  br label %fetch
leave:
  call void @set_float_mode(i64 %mode)
  ret i64 %number
}
