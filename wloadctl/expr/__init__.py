"""Expressions, conditions, and text or shell commands with `$(…)` in them.

Parsing checks all that can be known without a run and records what a text reads. Evaluating asks a Scope for the rest.
"""

from wloadctl.expr.command import Command, parse_command
from wloadctl.expr.expression import Action, Condition, Expression, parse_condition, parse_expression
from wloadctl.expr.functions import FUNCTIONS, JOB_FUNCTIONS, Function
from wloadctl.expr.outside import OutsideScope
from wloadctl.expr.scope import NO_USES, JobFacts, Scope, Uses, uses_of
from wloadctl.expr.template import Template, parse_template
from wloadctl.expr.tokens import is_variable_name
from wloadctl.expr.values import YES_NO, ExprError, Value, as_text, as_truth

__all__ = [
    "FUNCTIONS",
    "JOB_FUNCTIONS",
    "NO_USES",
    "YES_NO",
    "Action",
    "Command",
    "Condition",
    "ExprError",
    "Expression",
    "Function",
    "JobFacts",
    "OutsideScope",
    "Scope",
    "Template",
    "Uses",
    "Value",
    "as_text",
    "as_truth",
    "is_variable_name",
    "parse_command",
    "parse_condition",
    "parse_expression",
    "parse_template",
    "uses_of",
]
