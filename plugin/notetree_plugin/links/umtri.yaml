# The vocabulary by which `notetree check` judges a project graph. It follows Umtri's rules
# (github.com/bepuljang/umtri-mcp). A key in your config/umtri.yaml replaces the one here.

# Each type's role: structure, object or action. Any other type counts as structure.
types: {trunk: structure, limb: structure, twig: structure, leaf: object, vein: action}

# Parents that a child should not have, each named by a type, a role or `any`.
parents:
  - {rule: hierarchy-vein-terminal, parent: action, child: any, severity: error}
  - {rule: hierarchy-leaf-no-branch, parent: object, child: structure, severity: warning}
  - {rule: hierarchy-skip-leaf, parent: structure, child: action, severity: warning}

# For trunk-naming.
top_types: [trunk]
top_name_endings: [-app, -server, -service, -job, -cdn]
# For structure-without-children and parallel-leaves-need-twig.
grouping_types: [limb, twig]
# For twig-promotion-candidate and redundant-child.
promotable_types: [twig]

# The word lists are in lower case.
reserved_labels: [api, bug, edge, endpoint, season, 버그, 시즌, 엔드포인트, 엣지]
verb_endings: [
  갱신, 검증, 계산, 노출, 다운로드, 동기화, 동작, 등록, 리사이즈, 마이그레이션, 만료, 발급, 발송, 변환, 복구, 분리, 삭제,
  생성, 수정, 업로드, 연장, 적용, 전송, 조회, 진입, 집계, 차감, 차단, 처리, 추가, 충전, 핸들링, 환불,
]
jargon: [
  bootstrap, controller, factory, handler, helper, layer, manager, middleware, router, store, tier,
  util, utils, wrapper,
]
file_extensions: [cjs, css, go, html, java, js, jsx, kt, mjs, py, rb, rs, scss, sql, swift, ts, tsx]
promotion_words: [
  global, route-independent, splash, 라우트 비종속, 모든 라우트, 스플래시, 재사용 자산, 전 화면, 전역,
]
# For work-log-label: a label's first word, and its end.
work_log_starts: [
  added, bugfix, changed, deleted, fix, fixed, fixes, fixing, hotfix, implemented, improved, migrated, moved,
  patched, refactor, refactored, refactoring, removed, renamed, replaced, reverted, rewrote, updated, upgraded,
]
work_log_endings: [개선, 리팩터링, 리팩토링, 수정, 작업, 추가]
