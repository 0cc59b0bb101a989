"""The built-in model families."""

from tdl.api import Family, hookimpl
from tdl_families.hyperkernel import Hyperkernel
from tdl_families.kde import Kde
from tdl_families.student_t import StudentT
from tdl_families.sv_mixture import SvMixture
from tdl_families.tailored.family import TailoredMixture


@hookimpl
def tdl_families() -> list[type[Family]]:
    return [Hyperkernel, Kde, StudentT, SvMixture, TailoredMixture]
