"""Versions of the plan language. Each stored plan has the version that read it.

A later version only adds words, and refuses plans that could never have done what they say. A plan that an earlier
version took is spared those refusals when it is read again, so that its runs can still be looked at and mended.
"""

LANGUAGE = 3

# The words of version 1. A site may give a job type any other name, and its type then wins over a word added since.
RESERVED = frozenset(
    """
    plan var serial parallel sh exe perl python begin end nulljob modivarv include flow filewatch sendevent recvevent
    wait try catch finally
    maxnum errdelay ignoreerr agentid hostuser timeout killgrace successv warnningv reschedulev errorv failedv
    maxreschedule idempotent ostr queue virresource priority workdir env prevshell nextshell exppara name jobdesc
    monititle progname para lean condition autorun cyclecount cycleinterval cyclebreak splitcount issplit foreach
    maxparallel async restartall settle deadline until warningv cycle period datetype timingplan
    schedule timezone calendar maxruns catchup afterprevious dateoffset notify
    """.split()  # noqa: SIM905
)
