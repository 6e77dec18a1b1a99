"""Turns text into terms, checking function names, argument counts and constant date formats."""

from functools import lru_cache
from typing import TYPE_CHECKING

from wloadctl.errors import suggest
from wloadctl.expr import dates
from wloadctl.expr.functions import FUNCTIONS, STATES
from wloadctl.expr.limits import MAX_EXPRESSION_LENGTH, MAX_TEXT_LENGTH
from wloadctl.expr.scope import Uses, uses_of
from wloadctl.expr.tokens import check_depth, is_variable_name, split_references
from wloadctl.expr.tree import Arithmetic, Call, Comparison, Constant, Joined, Logic, Term, Variable, is_secret
from wloadctl.expr.values import YES_NO, ExprError, as_number, as_text
from wloadctl.wording import clipped

if TYPE_CHECKING:
    from lark import Token, Tree

_CACHE_SIZE = 1024


def refuse_nul(text: str) -> None:
    if "\0" in text:
        raise ExprError("the text holds a NUL character; remove it")


def parse_term(text: str, depth: int = 0) -> Term:
    return parse_tests(text, "expression", depth)[0][0]


def parse_tests(text: str, start: str, depth: int = 0) -> tuple[list[Term], list[str]]:
    """Parses an "expression" or a "condition" into its tests, and its actions if it has any: one more than tests."""
    _check(text, MAX_EXPRESSION_LENGTH)
    text = text.strip()
    if not text:
        raise ExprError("the expression is empty; write one, such as Y or $(day) == 1")
    if not text.isdigit() and text.lower() in YES_NO:
        return [Constant(YES_NO[text.lower()])], []
    if text.startswith("$(") and text.endswith(")") and is_variable_name(text[2:-1]):
        return [_variable(text[2:-1])], []

    from wloadctl.expr.grammar import parse

    branches, actions = _children(parse(text, start))
    return [_build(branch, text, depth) for branch in branches], [str(action) for action in actions]


def parse_pieces(text: str, depth: int = 0) -> list[str | Term]:
    """Plain text and the terms of its `$(…)` references in turn, starting and ending with text."""
    _check(text, MAX_TEXT_LENGTH)
    return [piece if isinstance(piece, str) else _reference(piece.source, depth) for piece in split_references(text)]


def parse_text(text: str, depth: int = 0) -> Constant | Joined:
    pieces = parse_pieces(text, depth)
    if len(pieces) == 1 and isinstance(pieces[0], str):
        return Constant(pieces[0])
    operands = tuple(Constant(piece) if isinstance(piece, str) else piece for piece in pieces if piece != "")
    return Joined(operands, uses_of(operands))


def _check(text: str, longest: int) -> None:
    if len(text) > longest:
        raise ExprError(f"this is longer than {longest:,} characters; move the work into a script")
    refuse_nul(text)


@lru_cache(_CACHE_SIZE)
def _variable(name: str) -> Variable:
    return Variable(name, Uses(variables=frozenset({name})))


@lru_cache(_CACHE_SIZE)
def _reference(source: str, depth: int) -> Term:
    return _variable(source) if is_variable_name(source) else parse_term(source, depth)


def _children(tree: "Tree[Token]") -> tuple[list["Tree[Token]"], list["Token"]]:
    return (
        [child for child in tree.children if not isinstance(child, str)],
        [child for child in tree.children if isinstance(child, str)],
    )


def _build(tree: "Tree[Token]", text: str, depth: int) -> Term:
    check_depth(depth)
    branches, tokens = _children(tree)
    words = tuple(map(str, tokens))
    operands = tuple(_build(branch, text, depth + 1) for branch in branches)
    uses = uses_of(operands)
    if tree.data in ("comparison", "among", "not_among"):
        _check_states(operands)
    match tree.data:
        case "number":
            return Constant(as_number(words[0]))
        case "truth":
            return Constant(YES_NO[words[0].lower()])
        case "string":
            return parse_text(words[0], depth + 1)
        case "variable":
            return _variable(words[0])
        case "call":
            return _call(words[0], operands, text[tokens[0].start_pos : tokens[1].start_pos] + ")")
        case "signed":
            return Arithmetic((Constant(0), *operands), uses, words)
        case "sum" | "product":
            return Arithmetic(operands, uses, words)
        case "comparison":
            return Comparison(operands, uses, words[0])
        case "among":
            return Comparison(operands, uses, "==")
        case "not_among":
            return _opposite(Comparison(operands, uses, "=="))
        case "opposite":
            return _opposite(operands[0])
        case "both":
            return Logic(operands, uses, all)
        case "either":
            return Logic(operands, uses, any)
        case _:  # parentheses
            return operands[0]


def _check_states(compared: tuple[Term, ...]) -> None:
    """A mistyped state would never be equal, and would skip its node night after night."""
    if any(isinstance(term, Call) and term.function.name == "jobstate" for term in compared):
        for word in (as_text(term.value) for term in compared if isinstance(term, Constant)):
            if word not in STATES:
                advice = suggest(word.lower(), STATES) or f"; it gives one of {', '.join(STATES)}"
                raise ExprError(f"jobstate() never gives '{clipped(word)}'{advice}")


def _opposite(term: Term) -> Logic:
    return Logic((term,), term.uses, lambda truths: not any(truths))


def _call(name: str, operands: tuple[Term, ...], source: str) -> Call:
    function = FUNCTIONS.get(name)
    if function is None:
        advice = suggest(name.lower(), FUNCTIONS) or f"; the functions are {', '.join(sorted(FUNCTIONS))}"
        raise ExprError(f"there is no function {clipped(name)}(){advice}")
    if not function.required <= len(operands) <= len(function.parameters):
        given = "1 argument" if len(operands) == 1 else f"{len(operands)} arguments"
        raise ExprError(f"{name}() is given {given}; write {function.signature}")
    uses = uses_of(operands) | Uses(functions=frozenset({name}))
    for parameter, operand in zip(function.parameters, operands, strict=False):
        if parameter in ("job", "node", "calendar", "name") and is_secret(operand):
            # The scope would quote the name if it did not know it.
            raise ExprError(f"the {parameter} in {function.signature} cannot come from secret(); use a variable")
        if isinstance(operand, Constant):
            text = as_text(operand.value)
            uses |= Uses(secrets=frozenset({text})) if name == "secret" else _constant_uses(parameter, text)
    return Call(operands, uses, function, source.removeprefix("$"))


def _constant_uses(parameter: str, argument: str) -> Uses:
    if parameter in ("fmt", "from", "to"):
        dates.resolution(argument)  # refuses what is no format
    if parameter == "job":
        return Uses(jobs=frozenset({argument}))
    if parameter == "node":
        return Uses(jobs=frozenset({argument}), outputs=frozenset({argument}))
    return Uses(calendars=frozenset({argument})) if parameter == "calendar" else Uses()
