"""Compile c_host.c against Python and pgcore's header, and run it."""

import subprocess
import sys
import sysconfig
from pathlib import Path

import pgcore as pg

config = sysconfig.get_config_vars()
folder = config["LIBDIR"] if config["Py_ENABLE_SHARED"] else config["LIBPL"]
includes = [f"-I{sysconfig.get_path('include')}", f"-I{pg.get_include()}"]
links = [f"-L{folder}", f"-Wl,-rpath,{folder}", f"-lpython{config['LDVERSION']}"]
links += " ".join(config[name] for name in ("LIBS", "SYSLIBS", "LINKFORSHARED")).split()
links += [] if config["Py_ENABLE_SHARED"] else config["MODLIBS"].split()
subprocess.run(
    ["cc", "-O2", *includes, Path(__file__).with_suffix(".c"), *links, "-o", "host"], check=True
)
subprocess.run(["./host", sys.executable], check=True)
