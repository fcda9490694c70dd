"""Run a short lesson on gradient descent: a real run, what it shows, and the code to repeat it."""

import textwrap
from argparse import ArgumentParser, Namespace

from thalweg.cli.output import check_outputs, say, say_table
from thalweg.cli.reporting import declare_report, write_report

WIDTH = 88
HOW_TO_READ = (
    "Drag the slider, or press Play, to watch the runs step by step. The steps that a run “needs” are those "
    "until it has arrived. It then goes on for a while, to confirm the minimum."
)


def declare(parser: ArgumentParser) -> None:
    parser.add_argument(
        "name", nargs="?", help="the lesson, such as momentum (default: run `line`, and list the others)"
    )
    declare_report(parser)


def run(args: Namespace) -> int:
    from thalweg.views.lessons import LESSONS, code, lesson, prose
    from thalweg.views.outcomes import STEPS_NOTE, outcome_text

    check_outputs([], [args.report])
    name = args.name or "line"
    chosen = lesson(name)
    runs = chosen.experiment()
    sections = [part._replace(paragraphs=list(map(prose, part.paragraphs))) for part in chosen.sections(runs)]
    say(f"{LESSONS[name]}\n{'=' * len(LESSONS[name])}")
    for part in sections:
        say(f"\n{part.title}\n{'-' * len(part.title)}")
        say("\n\n".join(textwrap.fill(each, WIDTH).replace("\xa0", " ") for each in part.paragraphs))
    say("\n" + outcome_text(runs, "  ", timed=False))
    if any(each.success for each in runs.values()):
        say("\n" + textwrap.fill(STEPS_NOTE, WIDTH))
    say(f"\nTo repeat it in Python:\n\n{textwrap.indent(code(chosen), '    ')}")
    explore = f"thalweg explore --lesson {name}"
    say(f"\nTo change the settings and watch: {explore}")
    if args.report:
        from thalweg.views.run_page import outcome_section
        from thalweg.views.sections import Section

        invitation = "This command opens the lesson in the explorer, where you can change the settings."
        sections = [
            Section(notes=[HOW_TO_READ]),
            *sections,
            outcome_section(runs, timed=False),
            Section("Try it yourself", [invitation], code=[explore]),
        ]
        write_report(args, runs, LESSONS[name], sections=sections, code=code(chosen))
    else:
        say(f"To see the pictures: thalweg demo {name} --report {name}.html")
    if args.name is None:
        say("\nThe other lessons, each run as `thalweg demo NAME`:")
        say_table([row for row in LESSONS.items() if row[0] != name])
    return 0
