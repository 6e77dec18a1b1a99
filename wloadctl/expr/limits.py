"""Bounds that keep any plan from exhausting the daemon's stack, memory or time."""

MAX_EXPRESSION_LENGTH = 10_000  # characters in one expression or call
MAX_TEXT_LENGTH = 200_000  # characters in a template or command that holds a `$(`
MAX_VALUE_LENGTH = 1_000_000  # characters in text put together from values
MAX_DEPTH = 50  # levels of parentheses, calls, operators or shell quoting
MAX_DIGITS = 100  # digits in a number
MAX_WORKDAYS = 10_000  # working days that addworkday() counts off
