"""The style sheet, the script and the icon."""

from pathlib import Path

from fastapi import APIRouter, HTTPException
from starlette.responses import FileResponse

router = APIRouter()

_FILES = {path.name: path for path in (Path(__file__).parent / "static").iterdir()}


@router.get("/static/{name}")
async def static(name: str) -> FileResponse:
    if name not in _FILES:
        raise HTTPException(404)
    return FileResponse(_FILES[name])
