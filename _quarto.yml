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
    collapse-level: 1
    contents:
      - text: Home
        href: index.ipynb
      - 10_guides/01_tour.ipynb
      - section: Groundwork
        contents: 00_groundwork/*.ipynb
      - section: Hypervector algebra
        contents: 01_algebra/*.ipynb
      - section: Cognitive map learners
        contents: 02_cml/*.ipynb
      - section: The Tower of Hanoi
        contents: 03_hanoi/*.ipynb
      - section: Orchestration
        contents: 04_orchestration/*.ipynb
      - section: Schemas
        contents: 05_schemas/*.ipynb
      - section: The schema agent
        contents: 06_agent/*.ipynb
      - section: Replication
        contents: 07_replication/*.ipynb
      - section: Explorers
        contents: 08_explorers/*.ipynb
      - section: Saving and loading
        contents: 09_storage/*.ipynb
      - section: Guides and reference
        contents: 10_guides/*0[2-9]_*.ipynb  # all but the tour, which stands at the top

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
    html-math-method:
      method: katex
      url: /site_libs/katex/dist/
