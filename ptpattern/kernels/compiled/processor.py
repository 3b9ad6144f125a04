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
    # If NUMBA_CPU_NAME names a processor, Numba still uses the host's features. At most AVX2 is then assumed here.
    return features & {"avx2"} if numba.config.CPU_NAME and numba.config.CPU_FEATURES is None else features


_FEATURES = _features()

REGISTER_BYTES = 64 if "avx512bw" in _FEATURES else 32 if "avx2" in _FEATURES else 16
# The x86 instruction that multiplies 16-bit integers and adds neighbouring products, or None.
PAIR_PRODUCTS = {64: "llvm.x86.avx512.pmaddw.d.512", 32: "llvm.x86.avx2.pmadd.wd"}.get(REGISTER_BYTES)
# VNNI's instruction also adds those products to a sum. Its saturating form is used, since on Intel processors LLVM
# splits the plain form into two instructions again.
_HAS_VNNI = {64: "avx512vnni", 32: "avxvnni"}.get(REGISTER_BYTES) in _FEATURES
PAIR_SUMS = f"llvm.x86.avx512.vpdpwssds.{8 * REGISTER_BYTES}" if _HAS_VNNI else None
