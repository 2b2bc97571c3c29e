"""The ranges that a setting may have, as types that msgspec checks."""

import sys
from typing import Annotated, Any

from msgspec import Meta

Count = Annotated[int, Meta(gt=0)]
CountOrZero = Annotated[int, Meta(ge=0)]
Amount = Annotated[float, Meta(gt=0, le=sys.float_info.max)]
AmountOrZero = Annotated[float, Meta(ge=0, le=sys.float_info.max)]
Share = Annotated[float, Meta(gt=0, le=1)]
Chance = Annotated[float, Meta(ge=0, le=1)]
Rate = Annotated[float, Meta(gt=0, lt=1)]
Dropout = Annotated[float, Meta(ge=0, lt=1)]

IN_WORDS: dict[Any, str] = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    str: "text",
    Count: "a whole number above zero",
    CountOrZero: "a whole number, zero or more",
    Amount: "a number above zero",
    AmountOrZero: "a number, zero or more",
    Share: "a number above 0 and at most 1",
    Chance: "a number from 0 to 1",
    Rate: "a share above 0 and below 1, such as 0.05",
    Dropout: "a number from 0 to below 1",
}
