"""The built-in touchstone classes."""

from tdl.api import Touchstone, hookimpl
from tdl_touchstones.boxes import BoxClass
from tdl_touchstones.events import EventFile
from tdl_touchstones.groups import GroupClass
from tdl_touchstones.halfspaces import HalfspaceClass
from tdl_touchstones.marginals import Marginals
from tdl_touchstones.orthants import Orthants
from tdl_touchstones.slabs import Slabs
from tdl_touchstones.workload import Workload


@hookimpl
def tdl_touchstones() -> list[type[Touchstone]]:
    return [BoxClass, EventFile, GroupClass, HalfspaceClass, Marginals, Orthants, Slabs, Workload]
