project:
  type: website
  output-dir: _docs

website:
  title: hdcml
  description: Cognitive map learners and schemas, in hypervectors
  page-navigation: true
  search:
    location: sidebar
    type: textbox
  sidebar:
    style: docked
    collapse-level: 2
    contents:
      - text: Home
        href: index.ipynb
      - 00_tour.ipynb
      - section: I. The algebra
        contents: 1_algebra/*.ipynb
      - section: II. Cognitive map learners
        contents: 2_cml/*.ipynb
      - section: III. The Tower of Hanoi
        contents: 3_hanoi/*.ipynb
      - section: IV. Orchestration
        contents: 4_orchestration/*.ipynb
      - section: V. Schemas
        contents: 5_schemas/*.ipynb
      - section: VI. Beyond the papers
        contents: 6_beyond/*.ipynb
      - section: Guides
        contents: 7_guides/*.ipynb
      - section: API reference  # all but the first page are written by tools/reference.py
        contents: 7_reference/*.ipynb
      - section: Appendix
        contents:
          - section: Internals  # one level down, so that it starts collapsed
            contents: 8_internals/*.ipynb

format:
  html:
    theme: default  # the other themes load web fonts
    css: styles.css
    toc: true
    tbl-colwidths: false
    highlight-style: a11y
    grid:
      sidebar-width: 290px
      body-width: 940px
      margin-width: 220px
    include-in-header:
      text: <link rel="icon" href="data:,">
    include-after-body: controls.html
    html-math-method:
      method: katex
      url: /site_libs/katex/dist/
