"""A command's help as plain text: its options in groups, then an example."""

from typing import Any

from typer.core import TyperCommand


def with_example(example: str) -> type[TyperCommand]:
    """The class of a command whose help ends with `mplusgen` and these arguments."""

    class Command(TyperCommand):
        def collect_usage_pieces(self, ctx: Any) -> list[str]:
            # Typer puts brackets or braces round names that are already as they should be.
            pieces = super().collect_usage_pieces(ctx)
            return [each[1:-1] if each.startswith(("[[", "{")) else each for each in pieces]

        def format_options(self, ctx: Any, formatter: Any) -> None:
            groups: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
            for each in self.get_params(ctx):
                usual = "Arguments" if each.param_type_name == "argument" else "Options"
                title = getattr(each, "rich_help_panel", None) or usual
                if record := each.get_help_record(ctx):
                    groups.setdefault(title, []).append(record)
            for title, records in groups.items():
                if records:
                    with formatter.section(title):
                        formatter.write_dl(records)
            with formatter.section("Example"):
                formatter.write(f"  mplusgen {example}\n")

    return Command
