#include <string_view>

#include "formats/html/parts.hpp"

namespace lockstep::html {

// `--tone` is the colour of the severity that an element lies within. The layout is a phone's, widened at the end.
std::string_view style_sheet() {
    return R"css(
:root { color-scheme: light dark; --page: #f3f4f7; --card: #fff; --well: #f6f7f9; --edge: #dde0e6; --text: #1b1e24;
  --dim: #596170; --call: #e7eef7; --red: #c2380f; --amber: #946000; --blue: #1c67a8; --green: #12794f;
  --red-wash: #fdece5; --amber-wash: #fcf3dc; --blue-wash: #e6f0fa; --green-wash: #e4f5ec;
  --tone: var(--blue); --wash: var(--blue-wash); --mono: ui-monospace, SFMono-Regular, Menlo, Consolas, monospace }
@media (prefers-color-scheme: dark) {
  :root { --page: #15161a; --card: #202127; --well: #18191e; --edge: #353842; --text: #e8eaee; --dim: #a0a7b4;
    --call: #223041; --red: #ff8a5c; --amber: #e9b949; --blue: #63b3f0; --green: #3ccf98;
    --red-wash: #412821; --amber-wash: #39311c; --blue-wash: #1d3040; --green-wash: #18332b } }
.error { --tone: var(--red); --wash: var(--red-wash) }
.warning { --tone: var(--amber); --wash: var(--amber-wash) }
.note { --tone: var(--blue); --wash: var(--blue-wash) }
.fine, .help { --tone: var(--green); --wash: var(--green-wash) }
* { box-sizing: border-box; margin: 0; min-width: 0; unicode-bidi: isolate }
body { background: var(--page); color: var(--text); font: 16px/1.5 system-ui, sans-serif; overflow-wrap: anywhere;
  -webkit-text-size-adjust: 100% }
code, pre, .source, .frame { font-family: var(--mono); font-size: 13px }
small { display: block; font-size: 13px; color: var(--dim) }
table { border-collapse: collapse; width: 100% }
summary { cursor: pointer }
.dim, .caveat { color: var(--dim); font-weight: 400 }
.caveat { font-size: 13px; margin: 6px 0 }

header { background: var(--wash); border-top: 5px solid var(--tone); border-bottom: 1px solid var(--edge) }
header > div, main { max-width: 1240px; margin: auto; padding: 16px }
.brand { color: var(--dim); font-size: 14px }
.brand b { color: var(--tone); letter-spacing: .08em; text-transform: uppercase; margin-right: 6px }
h1 { font-size: 22px; line-height: 1.25; margin: 8px 0 }
.where { font-size: 17px }
.where b { color: var(--tone) }
.where code { font-size: 15px }
.summary { color: var(--dim); margin-top: 4px }

main { display: grid; grid-template-columns: minmax(0, 1fr); gap: 12px; padding: 12px 8px 32px }
.card { background: var(--card); border: 1px solid var(--edge); border-radius: 10px; padding: 14px 12px }
h2 { font-size: 18px; margin-bottom: 10px }
h3 { font-size: 15px; margin-bottom: 8px }
h3 span { font-weight: 400 }
.scroll + h3, .caveat + h3 { margin-top: 18px }
h4 { font-size: 14px; font-weight: 400; margin-bottom: 6px }
.finding > summary::marker { color: var(--dim) }
.finding[open] > summary { margin-bottom: 12px }
.finding > p { margin: 6px 0 }
.badge { background: var(--tone); color: var(--card); border-radius: 4px; padding: 2px 7px; margin-right: 4px;
  font-size: 12px; font-weight: 700; letter-spacing: .04em; text-transform: uppercase; vertical-align: 1px }
.consequence .badge { background: none; color: var(--dim); box-shadow: inset 0 0 0 1px var(--edge) }
.title { font-weight: 600 }
.title + .dim { margin-left: 6px }
.title ~ .dim { font-size: 13px; white-space: nowrap }
.titles { list-style: none; padding: 0; font-size: 14px }
.titles li { padding: 6px 0; border-top: 1px solid var(--edge) }

.ranks { margin: 12px 0; border: 1px solid var(--edge); border-radius: 8px; overflow: hidden; font-size: 14px }
.ranks > div { padding: 8px 12px }
.ranks > div + div { border-top: 1px solid var(--edge) }
.ranks dt { font-weight: 600 }
.ranks code { margin-right: 8px; font-size: 14px }
.ranks .fault { background: var(--wash) }
.ranks .fault dt, th.fault { color: var(--tone) }
mark { background: var(--tone); color: var(--card); border-radius: 3px; padding: 0 3px; font-weight: 700 }
.help { background: var(--wash); border-radius: 8px; padding: 10px 12px; margin-top: 14px }
.help h3 { color: var(--tone); margin-bottom: 2px }
.help p::first-letter { text-transform: uppercase }
.help pre { white-space: pre-wrap; margin-top: 6px; color: var(--dim) }
.help pre + pre { margin-top: 0 }
.help pre::before { content: "$ " }

.evidence { display: grid; grid-template-columns: minmax(0, 1fr); gap: 0 28px }
.evidence > section { margin-top: 18px }
.place + .place { margin-top: 14px }
.frames { border: 1px solid var(--edge); border-radius: 8px; overflow: hidden }
.frames > * + * { border-top: 1px solid var(--edge) }
.frames .caveat { margin: 4px 10px }
.frame { padding: 6px 10px }
div.frame { padding-left: 24px }
.source { background: var(--well); color: var(--dim); line-height: 1.55; font-size: 12px }
.source th { width: 1%; padding: 0 10px; text-align: right; vertical-align: top; font-weight: 400; white-space: nowrap;
  user-select: none }
.source td { white-space: pre-wrap; padding: 0 8px 0 var(--hang); text-indent: calc(-1 * var(--hang)) }
.source .here { background: var(--blue-wash); color: var(--text) }
.fault .source .here { background: var(--wash) }
.source .here th { color: var(--blue); font-weight: 700 }
.fault .source .here th { color: var(--tone) }

.scroll { overflow-x: auto; margin: 0 -3px }
.aligned { border-collapse: separate; border-spacing: 3px; table-layout: fixed; font-size: 14px; line-height: 1.35 }
.lanes3 { min-width: 420px }
.lanes4 { min-width: 560px }
.aligned thead td { width: 56px }
.aligned th { text-align: left; padding: 4px 8px; vertical-align: bottom }
.aligned tbody th { padding: 7px 0; vertical-align: top; font-size: 13px; font-weight: 400; color: var(--dim) }
.aligned .here th { color: var(--tone); font-weight: 700 }
.aligned small { font-size: 12px; font-weight: 400 }
.aligned tbody td { background: var(--call); border: 1px solid transparent; border-radius: 6px; padding: 6px 8px;
  vertical-align: top }
.aligned tbody .met { border-color: var(--blue) }
.aligned tbody .hole { background: none; border: 1px dashed var(--edge); color: var(--dim); vertical-align: middle }
.aligned tbody .fault { background: var(--wash); border-color: var(--tone); box-shadow: 0 0 0 1px var(--tone) }
.aligned .fault b, .aligned tbody .fault.hole { color: var(--tone); font-weight: 700 }
.aligned .open { color: var(--amber) }

.times { font-size: 14px }
.times th { color: var(--dim); font-weight: 400; white-space: nowrap }
.times tr > * { padding: 5px 0 5px 12px; text-align: right; vertical-align: top; white-space: nowrap }
.times tr > :first-child { padding-left: 0; width: 100%; text-align: left; white-space: normal }
.bar { height: 4px; margin-top: 2px; border-radius: 2px; background: var(--blue) }
.facts { font-size: 14px }
.facts > div { padding: 3px 0 }
.facts dt { color: var(--dim) }

@media (min-width: 700px) {
  header > div { padding: 24px 45px }
  main { padding: 24px; gap: 16px }
  .card { padding: 18px 20px }
  h1 { font-size: 28px }
  .source { font-size: 13px }
  .times tr > * + * { padding-left: 32px }
  .aligned thead td { width: 84px }
  .ranks > div, .facts > div { display: grid; grid-template-columns: 170px minmax(0, 1fr); gap: 16px } }
@media (min-width: 1100px) { .evidence { grid-template-columns: repeat(auto-fit, minmax(480px, 1fr)) } }
@media print { * { print-color-adjust: exact } .place, tr { break-inside: avoid } }
)css";
}

}  // namespace lockstep::html
