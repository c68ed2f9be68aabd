# What Headway needs to build, for a machine where you are not root. See docs/installing.md.
name: headway
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cxx-compiler
  - cmake>=3.25
  - ninja
  - pip
  - cli11
  - cpp-httplib
  - expat
  - fmt
  - icu
  - libhwy
  - libsentencepiece
  - libutf8proc
  - nlohmann_json
  - pcre2
  - sqlite
  - xxhash
  - zlib
  - zstd
