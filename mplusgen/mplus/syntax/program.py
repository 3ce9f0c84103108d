"""Reads Mplus input, command by command, into a `Program`."""

from mplusgen.mplus.syntax.commands import read_document
from mplusgen.mplus.syntax.constraint_command import read_constraints
from mplusgen.mplus.syntax.model_command import read_model
from mplusgen.mplus.syntax.options import read_setup
from mplusgen.mplus.syntax.records import Program
from mplusgen.mplus.syntax.source import Source


def read_program(source: Source) -> Program:
    """What is wrong is in `faults`, and the rest is read. Only input past a limit is refused."""
    document = read_document(source)
    setup = read_setup(document)
    # A statement that could not be read may well be the option that then seems to be missing.
    sound = all(fault.finding.code != "syntax-error" for fault in document.faults)
    program = Program(document, setup, faults=document.faults + (setup.faults if sound else []))
    if setup.n_classes:
        read_model(program)
        read_constraints(program)
    return program
