"""How a recipe's special tokens and their roles complete each other."""

from typing import Any

ROLES: tuple[str, ...] = (
    "unk_token",
    "bos_token",
    "eos_token",
    "pad_token",
    "cls_token",
    "sep_token",
    "mask_token",
)


def with_special_tokens(given: dict[str, Any], usual: dict[str, str]) -> dict[str, Any]:
    """The `given` settings of a recipe, with the special tokens and their roles filled in.

    A token of `usual` takes its usual role, and a token that has a role is a special token.
    The settings are not validated yet, so a value may be of any type.
    """
    listed = given.get("special_tokens", [])
    if not isinstance(listed, list | tuple):
        return given
    if "special_tokens" in given:
        roles, order = {role: token for role, token in usual.items() if token in listed} | given, ROLES
    else:
        roles, order = usual | given, (*usual, *ROLES)
    specials = list(listed)
    for role in order:
        if roles.get(role) and roles[role] not in specials:  # One token may hold several roles.
            specials.append(roles[role])
    return roles | {"special_tokens": specials}


def without_orphaned_roles(settings: dict[str, Any], specials: list[str] | tuple[str, ...]) -> dict[str, Any]:
    """The settings without the roles whose token `specials` lacks, since a role brings its token back."""
    return {
        name: value for name, value in settings.items() if name not in ROLES or value in (*specials, None)
    }
