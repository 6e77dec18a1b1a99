"""Every decision about runs, as a state machine with no clock, database, process or socket.

Events go in through `Engine` (an attempt ended, time passed) and `operator` (a person spoke). They only note what
happened and put the subjects concerned on an agenda. `Engine.step` then looks at each subject, which is a node, a
run or a plan, and does whatever its state now allows. That puts further subjects on the agenda, until all is quiet.
What changed and what is to be done come out together as `Changes`, to be stored first and acted on second.

Looking at a subject is always harmless, because it depends on the subject's state and never on why it was woken.
So to recover from a crash is to load the stored records and look at everything once.

    records, run      what is stored, and one run's view of it
    world, agenda     all state, the one function that changes a node's, and the one kind of wait
    turns, endings    a node from its turn to its end: needs, gate, passes, the result of a group
    attempts          one attempt; jobs, watches and flows are its three kinds
    outcomes          what an exit code means, and whether to try again
    dispatch          who gets slots, locks and agents; placement says what each job asks for
    reset             sends nodes round again: loops, gangs, resume and rerun
    lifecycle         a run from its creation to its end; preflight is what must hold before it starts
    timetable         due times to runs
    operator          repairs; requests makes runs, and replan moves one onto a newer plan
    explain           why
    rehearsal         the same engine on a virtual clock
"""
