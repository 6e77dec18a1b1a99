"""The grammar. Importing this builds the parser, which most plans never need: import it late."""

from collections.abc import Iterator
from typing import Any

from lark import Lark, Token, Tree, UnexpectedToken
from lark.lexer import Lexer

from wloadctl.expr.tokens import tokenize
from wloadctl.expr.values import ExprError, quoted

_GRAMMAR = """
expression: either
condition: either | (_IF either ACTION _ELSE)+ ACTION

?either: both (_OR both)*
?both: negation (_AND negation)*
?negation: test | _NOT negation -> opposite
?test: sum
     | sum COMPARE sum -> comparison
     | sum _IN _OPEN _list CLOSE -> among
     | sum (_NOT _IN | _NIN) _OPEN _list CLOSE -> not_among
?sum: product (ADD product)*
?product: factor (MULTIPLY factor)*
?factor: atom | ADD factor -> signed
?atom: NUMBER -> number
     | STRING -> string
     | TRUTH -> truth
     | VARIABLE -> variable
     | NAME _OPEN _list? CLOSE -> call
     | _OPEN either CLOSE -> group
_list: either (_COMMA either)*

%declare NUMBER STRING TRUTH VARIABLE NAME ACTION COMPARE ADD MULTIPLY CLOSE _OPEN _COMMA
%declare _AND _OR _NOT _IN _NIN _IF _ELSE
"""


class _Tokens(Lexer):
    def __init__(self, configuration: object) -> None:
        """Lark hands every lexer its configuration. Ours has no use for it."""

    def lex(self, text: Any) -> Iterator[Token]:  # type: ignore[override]  # lark's interface for custom lexers
        return (Token(token.kind, token.text, token.start) for token in tokenize(text))


_PARSER = Lark(_GRAMMAR, parser="lalr", lexer=_Tokens, start=["expression", "condition"])


def parse(text: str, start: str) -> Tree[Token]:
    try:
        return _PARSER.parse(text, start=start)
    except UnexpectedToken as error:
        if error.token.type == "$END":
            problem = f"{quoted(text)} ends too soon"
        else:
            problem = (
                f"unexpected {quoted(error.token.value)} at character {error.token.start_pos + 1} of {quoted(text)}"
            )
        raise ExprError(f"{problem}; {_advice(error)}") from None


def _advice(error: UnexpectedToken) -> str:
    if error.token.type in ("_IF", "_ELSE", "ACTION") or error.expected <= {"_ELSE", "ACTION"}:
        return "a condition, and nothing else, has the form if(TEST) CTL_DOIT else CTL_IGN"
    if "NUMBER" in error.expected:
        return "put a value there: a number, a quoted string, $(name) or a call"
    if error.token.type == "COMPARE":
        return "join two comparisons with and"
    if error.expected <= {"_IN", "_OPEN"}:
        return "write a list as in (1, 2) or not in (1, 2)"
    if error.token.type == "$END":
        return "close every parenthesis, and follow if(TEST) with ACTION else ACTION"
    return "look for a missing operator, comma or parenthesis"
