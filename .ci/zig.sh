# Sourced by .ci/windows and .ci/macos. They compile with Zig, which is Clang together with
# the headers and libraries of other systems, against that system's Python from conda-forge.

version=$(python -c 'import sysconfig; print(sysconfig.get_python_version())')
tools=$PWD/build/tools
export ZIG_GLOBAL_CACHE_DIR=$tools/cache ZIG_LOCAL_CACHE_DIR=$tools/cache
[[ -d $tools/ziglang ]] || pip install --quiet --target "$tools" "ziglang==0.17.*" uv

# fetch_python CONDA_PLATFORM FOLDER [PACKAGE...]
fetch_python() {
    [[ -d $2 ]] || micromamba create --quiet --yes --no-pyc --prefix "$2" --platform "$1" \
        --override-channels --channel conda-forge "python=$version" "${@:3}"
}

# cross_build ZIG_TARGET PYTHON_HEADERS LINK_FLAGS SETUP_ARGUMENT...
cross_build() {
    local compiler="$tools/ziglang/zig c++ -target $1"
    # The flags of this environment's Python are for Linux, so all of them are replaced.
    CC=$compiler CXX=$compiler CFLAGS=-DNDEBUG CXXFLAGS=-DNDEBUG CPPFLAGS=-I$2 \
        LDSHARED="$compiler -shared" LDCXXSHARED="$compiler -shared" LDFLAGS="-O2 -s $3" \
        python setup.py --quiet "${@:4}"
}
