"""Compile the Triton kernels for A100 and H100 with no GPU, and report registers and spills."""

import re
import subprocess
import tempfile
from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import JITFunction, mangle_type

from benchmarks import planted
from spkver.kernels import cuda
from spkver.language.grammars import sequence
from spkver.recognition.emissions import build_trellis


def launches() -> Iterator[tuple[str, JITFunction, dict[str, Any]]]:
    """What each CUDA function would launch at the thesis's size: 40 Gaussians in 39 dimensions."""
    model = planted.random_hmm(40, 39)
    phrases = planted.speak(model, [0, 0])
    batch = next(phrases.batches(planted.UNITS.network))
    trellis, runs = build_trellis(model, batch)
    mixture = (model.gaussians(), batch.frames.features, runs)
    calls = {
        "log_likelihoods": mixture,
        "log_densities": mixture,
        "moments": (*mixture, trellis.emissions, trellis.emissions, 1),
    }
    searches = {
        "forward": (trellis, True),
        "forward_backward": (trellis,),
        "viterbi": (trellis._replace(beam=200.0), 30.0),
    }
    grammar = planted.UNITS.build(sequence(planted.LEXICON.entries, 6))
    wide, _ = build_trellis(model, next(phrases.batches(lambda _: grammar)))
    large = {name: (wide._replace(beam=own[0].beam), *own[1:]) for name, own in searches.items()}
    for size, name, operands in [
        *(("", *call) for call in (calls | searches).items()),
        *(("/large", *call) for call in large.items()),
    ]:
        with patch.object(JITFunction, "run", autospec=True) as run:
            getattr(cuda, name)(*operands)
        (kernel, *positional), named = run.call_args
        yield (
            name + size,
            kernel,
            {**dict(zip(kernel.arg_names, positional, strict=False)), **named},
        )


def compiled(kernel: JITFunction, arguments: dict[str, Any], capability: int) -> bytes:
    constants = {
        p.name: arguments[p.name]
        for p in kernel.params
        if p.is_constexpr or arguments[p.name] is None
    }
    signature = {
        name: "constexpr" if name in constants else mangle_type(arguments[name])
        for name in kernel.arg_names
    }
    options = {name: value for name, value in arguments.items() if name not in kernel.arg_names}
    source = ASTSource(kernel, signature, constants)
    return triton.compile(source, GPUTarget("cuda", capability, 32), options).asm["cubin"]


def resources(cubin: bytes) -> tuple[str, ...]:
    """Registers, and bytes spilled to the stack."""
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", file.name]
        return re.findall(r"REG:(\d+) STACK:(\d+)", subprocess.check_output(command, text=True))[0]


if __name__ == "__main__":
    for name, kernel, arguments in launches():
        for capability in (80, 90):
            registers, spilled = resources(compiled(kernel, arguments, capability))
            print(f"{name:<24} sm_{capability} {registers:>4} registers {spilled:>5} bytes spilled")
