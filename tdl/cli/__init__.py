"""The `tdl` command. Each subcommand imports what it needs only when it runs."""

import click

from tdl.cli import ask, models, plugins, rows, specs, sql, updates
from tdl.cli.faults import GuardedGroup
from tdl.cli.progress import verbose_flag
from tdl.version import __version__


@click.group(
    cls=GuardedGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    commands=[
        specs.init,
        specs.check,
        specs.solve,
        ask.ask,
        sql.sql,
        rows.score,
        rows.fill,
        models.sample,
        models.plot,
        models.show,
        updates.compare,
        updates.update,
        updates.merge,
        plugins.plugins,
    ],
    epilog="Exit status: 0 done, 2 bad spec, data or query, 3 infeasible, 1 any other failure.",
)
@verbose_flag
@click.version_option(__version__, "-V", "--version", message="tdl %(version)s")
def main() -> None:
    """Turn a table into a small probability density, and ask it questions.

    \b
      tdl init sales.csv -o sales.tdl
      tdl solve sales.tdl
      tdl ask sales.tdlm 'P(price > 100 | region = "north")'
    """
