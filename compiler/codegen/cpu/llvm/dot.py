"""The `dot` instruction: sums += four u8 times four i8 in each lane, with no saturation."""

from collections.abc import Callable, Sequence

from gradloom.compiler.codegen.cpu.target import Target

Typed = tuple[str, str]
Call = Callable[[str, str, Sequence[Typed]], str]


def dot(
    target: Target, operands: Sequence[str], lanes: int, new: Callable[[str], str], call: Call
) -> str:
    """`new` names an instruction's result, and `call` spells a call."""
    sums, activations, weights = operands
    words, halves, bytes = (f"<{lanes * 32 // bits} x i{bits}>" for bits in (32, 16, 8))

    def view(name: str, type: str, source: str = words) -> Typed:
        return type, new(f"bitcast {source} {name} to {type}")

    if target.dot == "vnni":
        # LLVM upgrades this spelling where its own takes bytes.
        arguments = [(words, name) for name in operands]
        return call(words, f"llvm.x86.avx512.vpdpbusd.{32 * lanes}", arguments)
    if target.dot == "sdot":
        # Both sides are signed, so take a - 128, and take off again what -128 alone would give.
        name, signed = "llvm.aarch64.neon.sdot.v4i32.v16i8", view(weights, bytes)
        flipped = new(f"xor {bytes} {view(activations, bytes)[1]}, splat (i8 -128)")
        excess = new(
            call(words, name, [(words, "zeroinitializer"), (bytes, "splat (i8 -128)"), signed])
        )
        start = new(f"sub {words} {sums}, {excess}")
        return call(words, name, [(words, start), (bytes, flipped), signed])
    # Even and odd bytes widen to 16 bits. The one-step pmaddubsw would saturate.
    a, w = view(activations, halves)[1], view(weights, halves)[1]
    raised = new(f"shl {halves} {w}, splat (i16 8)")
    pairs = [
        (new(f"and {halves} {a}, splat (i16 255)"), new(f"ashr {halves} {raised}, splat (i16 8)")),
        (new(f"lshr {halves} {a}, splat (i16 8)"), new(f"ashr {halves} {w}, splat (i16 8)")),
    ]
    if target.architecture == "x86_64":
        name = {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}[lanes]
        parts = [new(call(words, f"llvm.x86.{name}", [(halves, x), (halves, y)])) for x, y in pairs]
    else:
        products = [(halves, new(f"mul {halves} {x}, {y}")) for x, y in pairs]
        parts = [new(call(words, "llvm.aarch64.neon.saddlp.v4i32.v8i16", [p])) for p in products]
    return f"add {words} {sums}, {new(f'add {words} {parts[0]}, {parts[1]}')}"
