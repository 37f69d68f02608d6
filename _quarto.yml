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
      - 9_guides/1_tour.ipynb
      - section: Groundwork
        contents: 0_groundwork/*.ipynb
      - section: Hypervector algebra
        contents: 1_algebra/*.ipynb
      - section: Cognitive map learners
        contents: 2_cml/*.ipynb
      - section: The Tower of Hanoi
        contents: 3_hanoi/*.ipynb
      - section: Orchestration
        contents: 4_orchestration/*.ipynb
      - section: Schemas
        contents: 5_schemas/*.ipynb
      - section: The schema agent
        contents: 6_agent/*.ipynb
      - section: Replication
        contents: 7_replication/*.ipynb
      - section: Explorers
        contents: 8_explorers/*.ipynb
      - section: Saving and loading
        contents: 8_storage/*.ipynb
      - section: Guides and reference
        contents: 9_guides/*[2-9]_*.ipynb  # all but the tour, which stands at the top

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
