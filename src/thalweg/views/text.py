"""Users' text and numbers, as every view shows them."""

from collections.abc import Iterable


def printable(text: object) -> str:
    """`text` with each character that would act instead of show, such as an escape, spelled out."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in str(text))


def distinct(values: Iterable[float]) -> list[str]:
    """The values, with as few digits as tell them apart."""
    numbers = list(values)
    for digits in range(2, 18):
        rounded = [float(f"{number:.{digits}g}") for number in numbers]
        if len(set(rounded)) == len(set(numbers)):
            break
    return [f"{number:,.{max(digits, 6)}g}".replace("-", "−") for number in rounded]
