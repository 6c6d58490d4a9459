# One image for the master and the workers. From the repository's root:
#   docker build -f deploy/Dockerfile -t byzmd .
FROM python:3.11-slim
# Optional dependencies, such as "torch".
ARG EXTRAS=""
# Dependencies to leave out. These serve only `gauntlet` and `inject --docker`. Where no table is
# read, as with a problem of your own, add ",openpyxl,polars".
ARG OMIT="docker,joblib,matplotlib"
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore

# The dependencies come first, so that a change to the code does not install them again.
# As in pip, a file that is not Python 3.11 may fail to compile.
COPY pyproject.toml /src/
RUN python -c "import re, sys, tomllib; \
project = tomllib.load(open('/src/pyproject.toml', 'rb'))['project']; \
extras, omit = (words.replace(',', ' ').split() for words in sys.argv[1:]); \
needed = [one for one in project['dependencies'] if re.match('[a-z-]+', one)[0] not in omit]; \
print(*sum((project['optional-dependencies'][name] for name in extras), needed), sep='\n')" \
    "$EXTRAS" "$OMIT" > /src/requirements.txt \
 && pip install -q --no-compile -r /src/requirements.txt \
 && cd /usr/local/lib/python3.11/site-packages \
 && find . -type d -name tests -prune -exec rm -r {} + \
 && { python -m compileall -qq -j0 . || true; }

COPY . /src
# A new volume takes the owner of the folder that it is mounted on.
RUN pip install -q --no-deps /src && rm -r /src \
 && useradd --uid 10001 --home-dir /tmp --no-create-home byzmd \
 && install -d -o byzmd -g byzmd /runs /ca /state
USER 10001:10001
WORKDIR /tmp
CMD ["byzmd", "--help"]
