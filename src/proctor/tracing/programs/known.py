"""The programs that are known to call no model, and the options that have one of them run a command after all."""

import re
from collections.abc import Sequence

_OF_THE_SYSTEM = re.compile(
    r"""  \[ | arch | b2sum | base(32|64|name|nc) | cat | ch(grp|mod|own) | cksum | comm | cp | c?split | cut | date
        | dd | df | dir(name)? | du | echo | (un)?expand | expr | factor | false | fmt | fold | groups | head | id
        | install | join | (un)?link | ln | logname | ls | (md5|sha\d*)(sum)? | mk(dir|fifo|temp) | mv | nl | nproc
        | numfmt | od | paste | pr | printenv | printf | pwd | readlink | realpath | rm | rmdir | seq | shred | shuf
        | sleep | t?sort | stat | stty | sum | sync | tac | tail | tee | test | touch | tr | true | truncate | tty
        | uname | uniq | wc | who(ami)? | yes
        | bc | cal | cmp | col(umn)? | diff | dos2unix | envsubst | file | hexdump | iconv | patch | rev | strings
        | tree | uuidgen | xmllint | xxd | bunzip2 | bzcat | bzip2 | lz4 | (un)?xz | xzcat | (un)?zip | (un)?zstd
        | clear | dig | dpkg-query | free | getconf | getent | host(name)? | ifconfig | ioreg | kill | locale | locate
        | logger | ls(blk|cpu|of|pci) | netstat | nslookup | nvidia-smi | pgrep | pidof | ping | pkill | ps | ss
        | sw_vers | sysctl | tput | uptime | vm_stat | vmstat | whereis
        | ar | as | c\+\+ | cc | clang(\+\+)? | g\+\+ | gcc | ld | nm | objdump | pkg-config | readelf | strip
        | convert | dot | identify | magick | pdf(images|info|toppm|tocairo) | pg_dump | pg_isready | qpdf | sox
    """,
    re.VERBOSE,
)
"""These are common words, so a file of that name counts only in the system's own folders."""
_ANYWHERE = re.compile(
    r"rg|fd|jq|ruff|ffmpeg|ffprobe|pdftotext|tesseract|redis-cli|[ef]?grep|which|zcat|g(un)?zip|ldconfig|ldd"
    r"|lsb_release|git-lfs"
)
"""They are harmless wherever they are installed, and even as scripts."""
SYSTEM_FOLDERS = ("/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/")
_RUNS_A_COMMAND = {
    "tar": r"--(to-com|checkpoint-a|use-c|info-s|new-v|rsh-c|rmt-c).*|-[a-zA-Z]*[IF].*",
    "pandoc": r"--(filter|lua-filter|defaults)(=.*)?|-[FLd].*|.*\.lua",
    "rg": r"--(pre|hostname-bin)(=.*)?",
    "fd": r"--exec.*|-[a-zA-Z]*[xX]",
    "sort": r"--com.*",
    "split": r"--fil.*",
    "install": r"--strip-.*",
    "zip": r"-TT.*|--unzip-c.*",
    **dict.fromkeys(("cc", "c++", "gcc", "g++", "clang", "clang++"), r"-wrapper|-fplugin.*|-specs.*|-B.*|@.*"),
}
"""By program, a pattern for one of its arguments."""


def is_plain(name: str) -> bool:
    return bool(_ANYWHERE.fullmatch(name))


def is_plain_file(name: str, file: str) -> bool:
    return file.startswith(SYSTEM_FOLDERS) and bool(_OF_THE_SYSTEM.fullmatch(name))


def is_told_to_run(name: str, arguments: Sequence[str]) -> bool:
    """It may well put that command together from its input, so the command is not read."""
    option = _RUNS_A_COMMAND.get(name)
    return option is not None and any(re.fullmatch(option, each, re.DOTALL) for each in arguments)
