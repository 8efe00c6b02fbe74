"""What scripts ask to tell the roles of a parameter-server job apart."""

from gradloom.runtime.comm import roles


def _is_role_worker() -> bool:
    return roles.role() == roles.WORKER


def _is_role_pserver() -> bool:
    return roles.role() in roles.SERVERS


def _is_role_sched() -> bool:
    return roles.role() == roles.SCHEDULER
