"""Files at a URI, such as `s3://bucket/runs/first`."""

import os
import re
from urllib.parse import parse_qsl, urlencode, urlsplit

import pyarrow.fs

from stocktune.errors import InputError

_S3_REGION_SETTINGS = ("AWS_REGION", "AWS_DEFAULT_REGION")


def filesystem(uri: str) -> tuple[pyarrow.fs.FileSystem, str]:
    """The file system that `uri` names, and the path within it."""
    # The S3 client asks a cloud metadata address for credentials unless told not to. On EC2, where that
    # is how an instance role works, the user sets this to false.
    os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
    try:
        return pyarrow.fs.FileSystem.from_uri(_with_s3_settings(uri) if uri.startswith("s3://") else uri)
    except (OSError, ValueError, NotImplementedError) as error:
        raise InputError(
            f"{redacted(uri)}: cannot open this location: {explained(error, uri)}. "
            "Give a URI such as s3://bucket/folder, gs://bucket/folder or file:///folder."
        ) from None


def redacted(uri: str) -> str:
    """`uri` without its credentials and options, which may hold secrets: safe to print or store."""
    scheme, separator, rest = uri.partition("://")
    if not separator:
        return uri
    # A secret key may hold a slash, so the credentials end at the last "@", not at the first "/".
    return f"{scheme}://{re.sub(r'^[^/:]*:.*@', '', rest).partition('?')[0]}"


def explained(error: Exception, uri: str) -> str:
    """What a file system said went wrong, less any URI that it quoted with its secrets."""
    message = str(error).replace(uri, redacted(uri))
    return re.sub(r"\w+://[^\s']+", lambda quoted: redacted(quoted[0]), message).rstrip(". \n")


def _with_s3_settings(uri: str) -> str:
    """Adds the environment's endpoint and region, where the URI has none of its own.

    Given neither, pyarrow asks Amazon where the bucket is, even if it is on another server.
    """
    base, _, query = uri.partition("?")
    options = dict(parse_qsl(query))
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    if endpoint and "endpoint_override" not in options:
        server = urlsplit(endpoint if "://" in endpoint else f"https://{endpoint}")
        options = {"scheme": server.scheme, "endpoint_override": server.netloc} | options
    if "endpoint_override" in options:
        # Amazon's client otherwise sends checksums in a chunked form that other S3 servers refuse.
        os.environ.setdefault("AWS_REQUEST_CHECKSUM_CALCULATION", "when_required")
        regions = [os.environ[name] for name in _S3_REGION_SETTINGS if os.environ.get(name)]
        options.setdefault("region", regions[0] if regions else "us-east-1")
    return f"{base}?{urlencode(options)}" if options else base
