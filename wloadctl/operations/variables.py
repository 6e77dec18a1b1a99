"""A plan's stored variables, and a run's own."""

from wloadctl import engine
from wloadctl.contract.variables import ReadVariables, SetVariable, VariableJson
from wloadctl.errors import InvalidRequest, NotFound, Refusal, suggest
from wloadctl.operations.calls import Call, Done
from wloadctl.operations.context import AppContext
from wloadctl.operations.handlers import answers, handles
from wloadctl.operations.runs import find_run
from wloadctl.plan import values


def _run_of(context: AppContext, request: ReadVariables | SetVariable) -> engine.RunRecord | None:
    """Finds the run whose variables are meant, unless they are a plan's."""
    if request.run is None:
        if request.plan is None:
            raise InvalidRequest("variables are a plan's or a run's; give one of the two", "plan")
        return None
    record = find_run(context, request.run, to_change=isinstance(request, SetVariable))
    if request.plan not in (None, record.plan):
        raise Refusal(f"run {record.number} is not of {request.plan}; give the plan or the run, and not both")
    return record


@answers(ReadVariables)
def read_variables(context: AppContext, request: ReadVariables) -> dict[str, str]:
    if record := _run_of(context, request):
        found = record.given | record.variables
    else:
        entry = context.entry(request.plan or "")
        found = {**context.store.plan(entry.source).options.variables, **entry.variables}
    if (name := request.name) is None:
        return found
    if name not in found:
        raise NotFound(f"there is no variable {name}{suggest(name, found) or '; `wloadctl var list` shows them'}")
    return {name: found[name]}


@handles(SetVariable)
async def set_variable(call: Call, request: SetVariable) -> VariableJson:
    name, value = values.variable_name(request.name), request.value
    command: engine.Command[None]
    if record := _run_of(call.context, request):
        plan, number = record.plan, record.number
        command = engine.SetRunVariable(number, name, value, call.actor)
    else:
        plan, number = request.plan or "", None
        command = engine.SetPlanVariable(plan, name, value, call.actor)
    action, detail = ("var unset", name) if value is None else ("var set", f"{name}={value}")
    answer: VariableJson = {"name": name, "value": value}
    done = Done(answer, [call.audit_entry(action, reason=request.reason, detail=detail, plan=plan, run=number)])
    return await call.apply(command, lambda _: done)
