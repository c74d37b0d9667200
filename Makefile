EXTENSION = pg_haul
MODULE_big = pg_haul
PGFILEDESC = "pg_haul - bulk data movement"
DATA = $(wildcard sql/pg_haul--*.sql)

OBJS = $(patsubst %.c,%.o,$(wildcard src/*.c src/*/*.c))
PG_CPPFLAGS = -Isrc -I$(includedir)
# Calls between our own files need not go through the dynamic linker.
PG_CFLAGS = -fno-semantic-interposition $(if $(WERROR),-Werror)
SHLIB_LINK = -lz $(libpq)

REGRESS = $(sort $(basename $(notdir $(wildcard test/sql/*.sql))))
REGRESS_OPTS = --inputdir=test --encoding=UTF8 --no-locale
ISOLATION = $(sort $(basename $(notdir $(wildcard test/specs/*.spec))))
ISOLATION_OPTS = --inputdir=test --outputdir=. --load-extension=pg_haul
# These start servers of their own, which root may not do.
ifneq ($(shell id -u),0)
TAP_TESTS = 1
endif
PROVE_TESTS = test/t/*.pl

# No function here is small enough for the JIT compiler to inline.
override with_llvm = no

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

# With libdeflate, writing gzip takes less than half the time.
LIBDEFLATE ?= $(shell $(CC) $(CPPFLAGS) -E -include libdeflate.h -x c /dev/null >/dev/null 2>&1 && echo yes)
ifeq ($(LIBDEFLATE),yes)
override CPPFLAGS += -DUSE_LIBDEFLATE
SHLIB_LINK += -ldeflate
endif

# Else each new process looks for a thousand of our own functions in every other library.
ifeq ($(PORTNAME),linux)
SHLIB_LINK += -Wl,-Bsymbolic-functions
endif

PG_PROVE_FLAGS += -I test/lib

$(OBJS): $(wildcard src/*/*.h)

# Trickles from a queue need Qpid Proton C.  with_proton=no leaves them out.
ifndef with_proton
with_proton := $(shell $(CC) $(CPPFLAGS) -E -include proton/connection_driver.h -x c /dev/null \
	>/dev/null 2>&1 && echo yes)
endif
ifeq ($(with_proton),yes)
override CPPFLAGS += -DHAUL_WITH_PROTON
SHLIB_LINK += -lqpid-proton
endif

# The control file has the version, and the other files must agree with it.
EXTVERSION = $(shell sed -n "s/^default_version = '\(.*\)'$$/\1/p" pg_haul.control)

.PHONY: check-version dist
check-version:
	@for found in $$(sed -n 's/^ *"version": "\(.*\)".*/META.json=\1/p' META.json | head -n 2) \
		"$$(sed -n '1s/.*(\(.*\)).*/debian\/changelog=\1/p' debian/changelog)" \
		"$$(sed -n 's/^## /CHANGELOG.md=/p' CHANGELOG.md | head -n 1)"; \
	do \
		test "$${found#*=}" = $(EXTVERSION) || \
			{ echo "$$found, but pg_haul.control has $(EXTVERSION)" >&2; exit 1; }; \
	done

# The archive for PGXN, of what is committed.
dist: check-version
	git archive --prefix=pg_haul-$(EXTVERSION)/ -o pg_haul-$(EXTVERSION).zip HEAD
