"""The replies, for the OpenAPI pages. Routes build plain dicts, and a test holds them to these."""

from typing import Any, Literal

from pydantic import BaseModel, Field


class Error(BaseModel):
    error: str = Field(examples=["candidates: Field required"], description="One line that names the cause.")


class ScoredItem(BaseModel):
    id: str = Field(examples=["sku-2"])
    score: float = Field(examples=[0.31], description="0 where no model ranked the request.")


class FoundItem(ScoredItem):
    fields: dict[str, Any] = Field(examples=[{"title": "Linen dress"}], description="The item's columns.")


class _Ranked(BaseModel):
    request_id: str = Field(examples=["1a2c0ffee0051d3a9b07c4e6f28"], description="Feedback names this.")
    model: str | None = Field(examples=["20250301-093000-ab12"], description="Null where the order was kept.")
    bucket: Literal["ranked", "holdout"] | None
    warnings: list[str] = Field(examples=[[]])


class Reranked(_Ranked):
    items: list[ScoredItem]


class SearchPage(_Ranked):
    items: list[FoundItem]
    cursor: str | None = Field(description="Null on the last page.")
    total: int = Field(description="How many items match.")


class Refused(BaseModel):
    index: int
    event_id: str | None
    reason: str


class Receipt(BaseModel):
    accepted: int = Field(description="Stored now, stored before, or discarded as an erased shopper's.")
    refused: list[Refused]


class Linked(BaseModel):
    linked: bool = Field(description="False if the visitor has been erased.")


class Erased(BaseModel):
    erased: Literal[True]


class UserErased(Erased):
    deleted: dict[str, int] = Field(description="Rows, by table.")


class Inspection(BaseModel):
    model: str | None
    payload: dict[str, Any] | None = Field(description="Decoded, without the visitor id.")
    categories: list[str]
    towers: dict[str, list[dict[str, Any]]] = Field(description="What each receives, and its attention.")
    items: list[dict[str, Any]] = Field(description="Scores with and without the device's signals.")
    fields: dict[str, dict[str, Any]] = Field(description="The columns of each item named, by id.")
    warnings: list[str] = Field(examples=[[]])


class Changed(BaseModel):
    changed: int = Field(description="How many were new or different.")


class ItemsChanged(Changed):
    deleted: int


class UserExport(BaseModel):
    id: str
    profile: dict[str, Any] | None
    earlier_profiles: list[dict[str, Any]]
    visitors: list[str]
    events: list[dict[str, Any]]
    requests: list[dict[str, Any]]


class Health(BaseModel):
    status: Literal["ok", "degraded"] = Field(description="A degraded server still searches and ranks.")
    model: str | None
    warnings: list[str] = Field(examples=[[]])
