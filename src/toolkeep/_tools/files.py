"""Which file tools the settings offer."""

from .._config.settings import Settings
from .._core.tool import Tool
from .changing import delete_file, edit_file, move_file, write_file
from .finding import list_files, search_files
from .reading import read_file


def file_tools(settings: Settings) -> list[Tool]:
    tools = [read_file, list_files, search_files]
    if settings.rights.writes:
        tools += [write_file, edit_file]
    if settings.rights.moves_and_deletes:
        tools += [move_file, delete_file]
    return tools
