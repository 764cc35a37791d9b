"""The base of the models against which users' files are validated."""

from __future__ import annotations

from pydantic import BaseModel, ConfigDict


class Strict(BaseModel):
    """A mapping in a user's file: no unknown keys and no coercion."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)
