"""Runs inside the gdb that `reprise gdb` starts, and keeps it in step with `monitor` commands."""

import fnmatch
import os

import gdb


def reprise_distrust(root: str) -> None:
    """Takes off the safe path each folder that holds `root`, so no script of a trace is run."""
    root = os.path.realpath(root)
    holders = [root]
    while holders[-1] != "/":
        holders.append(os.path.dirname(holders[-1]))

    def holds_root(entry: str) -> bool:
        return bool(fnmatch.filter(holders, os.path.realpath(os.path.expanduser(entry or "/"))))

    entries = gdb.parameter("auto-load safe-path").split(":")
    safe = [it for it in entries if it.startswith("$") or not holds_root(it)]
    gdb.execute("set auto-load safe-path " + ":".join(safe or ["$debugdir"]))


def reprise_ask(command: str) -> str:
    return gdb.execute(command, to_string=True)


def reprise_sp(frame: gdb.Frame) -> int:
    return int(frame.read_register("rsp"))


def reprise_before() -> None:
    """Tells the replay which thread and frame gdb has selected."""
    if thread := gdb.selected_thread():
        reprise_ask(f"monitor gdb-select {thread.ptid[1]} {reprise_sp(gdb.selected_frame())}")


def reprise_after() -> None:
    """Forgets what gdb knew of the process, and selects what the replay has selected."""
    if not gdb.selected_thread():
        return
    tid, sp = map(int, reprise_ask("monitor gdb-selection").split())
    level = gdb.selected_frame().level()
    before = (gdb.selected_thread().ptid[1], reprise_sp(gdb.selected_frame()))
    # Looking for a thread makes gdb list them anew.
    reprise_ask("thread find ^$")
    next(it for it in gdb.selected_inferior().threads() if it.ptid[1] == tid).switch()
    reprise_ask("maintenance flush register-cache")
    reprise_ask("maintenance flush dcache")
    reprise_ask("sharedlibrary")
    frame = gdb.newest_frame()
    while (older := frame.older()) and (
        reprise_sp(frame) < sp or before == (tid, sp) and frame.level() < level
    ):
        frame = older
    frame.select()


class RepriseCommand(gdb.Command):
    """A command of `reprise replay`. `monitor help` lists them all."""

    def __init__(self, name: str) -> None:
        super().__init__(name, gdb.COMMAND_RUNNING, gdb.COMPLETE_EXPRESSION)
        self.name = name

    def invoke(self, arguments: str, from_tty: bool) -> None:
        self.dont_repeat()
        gdb.execute(f"monitor {self.name} {arguments}")


for reprise_name in ["when", "goto", "panic", "log", "hit", "origin", "history"]:
    RepriseCommand(reprise_name)
gdb.execute("define hook-monitor\npython reprise_before()\nend")
gdb.execute("define hookpost-monitor\npython reprise_after()\nend")
