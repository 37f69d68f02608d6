# The site and the README. Included by the Makefile, which defines BIN and DEV.
.PHONY: docs readme test-browser

# Browser libraries that the site serves itself.
NPM_PACKAGES = @jupyter-widgets/html-manager@1.0.15 katex@0.19.6

docs: $(DEV) _vendor/.complete  ## Render the site to _docs/ (needs Quarto and npm)
	$(BIN)/python -m tools.build_site

readme: $(DEV)  ## Write README.md from nbs/index.ipynb
	$(BIN)/python tools/readme.py

test-browser: docs  ## Build the site, then test it and a live JupyterLab in Chromium
	$(BIN)/python -m pytest tests/browser

_vendor/.complete: docs.mk
	rm -rf _vendor
	set -e; for package in $(NPM_PACKAGES); do \
		folder=_vendor/$$(basename $${package%@*}); \
		mkdir -p $$folder; \
		npm pack --loglevel=error --pack-destination $$folder $$package; \
		tar -xzf $$folder/*.tgz -C $$folder --strip-components=1; \
	done
	touch $@
