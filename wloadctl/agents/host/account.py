"""The user whom a job runs as."""

from __future__ import annotations

import os
import pwd
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

from .commands import UnstartableError

if TYPE_CHECKING:
    from collections.abc import Iterator
    from contextlib import AbstractContextManager


class Account:
    """Stands for the named user, or for the keeper's own if the name is empty."""

    def __init__(self, name: str) -> None:
        self.env: dict[str, str] = {}
        self.is_other = False
        self._name = name
        self._groups: list[int] = []
        if not name:
            return
        try:
            entry = pwd.getpwnam(name)
        except KeyError:
            return  # `check` refuses
        self.env = {"HOME": entry.pw_dir, "USER": name, "LOGNAME": name}
        self.is_other = entry.pw_uid != os.geteuid()
        self._user, self._group = entry.pw_uid, entry.pw_gid

    def check(self) -> None:
        """Refuses if no job can run as this user. It must be called before `acting`."""
        if self._name and not self.env:
            raise UnstartableError(f"this host has no user {self._name}; correct the agent's `user`")
        if self.is_other and os.geteuid():
            raise self._refusal()
        if self.is_other:
            self._groups = os.getgrouplist(self._name, self._group)

    def acting(self) -> AbstractContextManager[None]:
        """Gives the keeper the user's rights and no others. A program started meanwhile has no way back to root."""
        return self._switched() if self.is_other else nullcontext()

    @contextmanager
    def _switched(self) -> Iterator[None]:
        users, groups, more_groups = os.getresuid(), os.getresgid(), os.getgroups()
        try:
            os.setgroups(self._groups)
        except PermissionError:
            raise self._refusal() from None
        try:
            try:
                os.setresgid(self._group, self._group, -1)
                os.setresuid(self._user, self._user, 0)
            except OSError:
                raise self._refusal() from None
            yield
        finally:
            os.setresuid(*users)
            os.setresgid(*groups)
            os.setgroups(more_groups)

    def _refusal(self) -> UnstartableError:
        return UnstartableError(
            f"the daemon may not switch to the user {self._name}; run it as root, or remove the agent's `user`"
        )
