"""The 4,096 tokens that every maze scheme shares, with the ids that maze-dataset gives them."""

from itertools import product
from string import ascii_uppercase

Cell = tuple[int, int]  # A cell is its row and its column.

ONE_TOKEN_SIDE = 50  # Cells up to (49,49) have a token of their own.
ROW_COLUMN_SIDE = 128
MAX_DISTANCE = 255

CONNECTION, WALL = "<-->", "<XX>"
PAD, UNKNOWN = "<PADDING>", "<UNK>"
MOVES: dict[str, Cell] = {"NORTH": (-1, 0), "SOUTH": (1, 0), "EAST": (0, 1), "WEST": (0, -1)}

_SIZE = 4096


def _cell_order(cell: Cell) -> tuple[int, Cell]:
    """Cells go square by square, so a smaller maze uses a prefix of them. Odd rows sort as if mirrored."""
    row, column = cell
    return max(cell), (column, row) if row % 2 else cell


def _tokens() -> tuple[str, ...]:
    sections = ("ADJLIST", "TARGET", "ORIGIN", "PATH")
    diagonals = map("".join, product(("NORTH", "SOUTH"), ("EAST", "WEST")))
    words = [
        *(f"<{section}_{side}>" for section in sections for side in ("START", "END")),
        *(CONNECTION, ";", PAD, "(", ",", ")", "=", "||", ":", "THEN", "-", UNKNOWN),
        *(f"TARGET_{place}" for place in (*ascii_uppercase, *MOVES, *diagonals, "CENTER")),
        *(*MOVES, "FORWARD", "BACKWARD", "LEFT", "RIGHT", "STAY"),
        *(f"+{distance}" for distance in range(MAX_DISTANCE + 1)),
        *map(str, range(ROW_COLUMN_SIDE)),
        *map(str, range(-MAX_DISTANCE - 1, 0)),
        *("STEP", "ADJ_GROUP", "&", WALL),
    ]
    cells = sorted(product(range(ONE_TOKEN_SIDE), range(ONE_TOKEN_SIDE)), key=_cell_order)
    reserved = [f"<RESERVE_{token_id}>" for token_id in range(len(words), _SIZE - len(cells))]
    return (*words, *reserved, *(f"({row},{column})" for row, column in cells))


TOKENS = _tokens()
TOKEN_IDS = {token: token_id for token_id, token in enumerate(TOKENS)}
