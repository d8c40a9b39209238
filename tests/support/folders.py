"""What a user sees in a folder, and puts there."""


def names(folder):
    return sorted(entry.name for entry in folder.glob("[!.]*"))


def contents(folder):
    files = filter(lambda path: path.is_file(), folder.rglob("[!.]*"))
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def plant(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
