"""The packages that run tests or assert in them."""

import re

PYTHON = re.compile(r"_?pytest\w*|pluggy|nose2?|hypothesis|syrupy|testtools|hamcrest|assertpy")
NODE = re.compile(
    r"jest(-(cli|circus|jasmine2|runner|snapshot))?|@jest/(core|expect|expect-utils|globals)|expect"
    r"|vitest|@vitest/(expect|runner|snapshot)|mocha|chai|ava|tap|tape|uvu|should|assert"
    r"|jasmine(-core)?|supertest|deep-eql"
)
GO = re.compile(
    r"github\.com/(stretchr/testify|onsi/(ginkgo|gomega)|google/go-cmp|matryer/is|go-test/deep"
    r"|frankban/quicktest|smartystreets/\w+|alecthomas/assert)(/v\d+)?|gotest\.tools(/v\d+)?"
    r"|gopkg\.in/check\.v1"
)
RUST = re.compile(
    r"(pretty|similar|static|more)[-_]assert(ion)?s|assert[-_]\w+|insta|rstest|proptest|quickcheck"
    r"|approx|predicates|expect[-_]test|test[-_]case|googletest|claims|snapbox|trybuild"
)
