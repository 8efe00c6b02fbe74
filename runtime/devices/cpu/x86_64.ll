; What executor.ll needs from x86-64.

declare void @llvm.x86.sse2.pause()
declare void @llvm.x86.sse.stmxcsr(ptr)
declare void @llvm.x86.sse.ldmxcsr(ptr)

define internal void @pause() {
  call void @llvm.x86.sse2.pause()
  ret void
}

define internal i64 @get_float_mode() {
  %cell = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %cell)
  %mode = load i32, ptr %cell
  %wide = zext i32 %mode to i64
  ret i64 %wide
}

define internal void @set_float_mode(i64 %wide) {
  %cell = alloca i32
  %mode = trunc i64 %wide to i32
  store i32 %mode, ptr %cell
  call void @llvm.x86.sse.ldmxcsr(ptr %cell)
  ret void
}

; Denormal results and operands count as zero: bits 15 and 6 of MXCSR.
define internal i64 @flushing(i64 %mode) {
  %flushing = or i64 %mode, 32832
  ret i64 %flushing
}
