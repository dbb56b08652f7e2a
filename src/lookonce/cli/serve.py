"""lookonce serve"""

import argparse
import os

from lookonce.cli import common


def register_commands(subparsers: common.Subparsers) -> None:
    parser = common.add_command(subparsers, "serve", run_serve, "serve the detector over HTTP, with an upload page")
    add_argument = parser.add_argument
    add_argument("--host", help="the address to listen on (default: loopback); any other address needs a token")
    add_argument("--port", type=int, help="the TCP port (default 8000); 0 selects a free one")
    add_argument("--token", metavar="T", help="the bearer token; also read from LOOKONCE_TOKEN, which ps does not show")
    common.add_model_options(parser)


def run_serve(args: argparse.Namespace) -> int:
    from lookonce.server.runner import run_server

    # A secret that comes from a file often ends with a newline, which no HTTP header can carry.
    token = (args.token or os.environ.get("LOOKONCE_TOKEN", "")).strip() or None
    run_server(common.create_detector(args), token=token, **common.get_given_options(args, "host", "port"))
    return common.EXIT_SUCCESS
