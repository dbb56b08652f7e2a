"""Settings of the Hugging Face client, through which timm and transformers download weights."""

from huggingface_hub import constants

MAX_TIMEOUT_SECONDS = 2**31 // 1000  # the client raises OverflowError above epoll's limit, which is in milliseconds


def limit_hub_timeouts() -> None:
    """Cap the timeouts that the environment sets, where a huge value is the only way to disable one."""
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_TIMEOUT_SECONDS)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, MAX_TIMEOUT_SECONDS)
