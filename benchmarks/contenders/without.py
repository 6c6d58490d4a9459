"""byzmd without its C kernel, or with protobuf's own framing, as $STRATEGY says."""

import os

from byzmd.cli import main
from byzmd.common.defenses.auto import passes
from byzmd.common.wire import chunks

if __name__ == "__main__":
    if "nokernel" in os.environ["STRATEGY"]:
        passes.kernel = None
    if "noframing" in os.environ["STRATEGY"]:
        chunks.LARGE = 2 * chunks.CHUNK_BYTES
    main()
