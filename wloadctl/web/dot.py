"""Runs Graphviz's `dot` from standard input to JSON on standard output. It is a program, and nothing imports it."""

import sys

import pygraphviz

sys.stdout.buffer.write(pygraphviz.AGraph(string=sys.stdin.read()).draw(format="json0", prog="dot"))
