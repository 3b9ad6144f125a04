"""The vector registers of the processor that Numba compiles for."""

import llvmlite.binding
import numba


def _features() -> set[str]:
    if numba.config.CPU_FEATURES is not None:
        listed = numba.config.CPU_FEATURES
    else:
        listed = llvmlite.binding.get_host_cpu_features().flatten()
    features = {name.removeprefix("+") for name in listed.split(",") if name.startswith("+")}
    if not numba.config.ENABLE_AVX:
        return features - {"avx2", "avx512bw"}
    # Numba keeps the host's features for a processor that is only named, but its width is what is then asked for.
    return features & {"avx2"} if numba.config.CPU_NAME and numba.config.CPU_FEATURES is None else features


_FEATURES = _features()

REGISTER_BYTES = 64 if "avx512bw" in _FEATURES else 32 if "avx2" in _FEATURES else 16
# x86 multiplies 16-bit integers and adds neighbouring products in one instruction.
PAIR_PRODUCTS = {64: "llvm.x86.avx512.pmaddw.d.512", 32: "llvm.x86.avx2.pmadd.wd"}.get(REGISTER_BYTES)
# VNNI also adds them to a sum. This is its saturating form, since for Intel LLVM takes the plain one apart again.
_HAS_VNNI = {64: "avx512vnni", 32: "avxvnni"}.get(REGISTER_BYTES) in _FEATURES
PAIR_SUMS = f"llvm.x86.avx512.vpdpwssds.{8 * REGISTER_BYTES}" if _HAS_VNNI else None
