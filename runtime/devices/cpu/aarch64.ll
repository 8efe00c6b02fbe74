; What executor.ll needs from 64-bit Arm.

declare void @llvm.aarch64.hint(i32)
declare i64 @llvm.aarch64.get.fpcr()
declare void @llvm.aarch64.set.fpcr(i64)

; Hint 1 is YIELD.
define internal void @pause() {
  call void @llvm.aarch64.hint(i32 1)
  ret void
}

define internal i64 @get_float_mode() {
  %mode = call i64 @llvm.aarch64.get.fpcr()
  ret i64 %mode
}

define internal void @set_float_mode(i64 %mode) {
  call void @llvm.aarch64.set.fpcr(i64 %mode)
  ret void
}

; Denormals count as zero: bit 24 of FPCR.
define internal i64 @flushing(i64 %mode) {
  %flushing = or i64 %mode, 16777216
  ret i64 %flushing
}
