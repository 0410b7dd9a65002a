;
document.head.appendChild(document.createElement('style')).textContent = `
  html { background: #fff; }
  header { position: sticky; left: 8px; max-width: calc(100vw - 16px); overflow-wrap: anywhere; }
  h1 { margin: 8px 0; font-size: 18px; }
  #legend { position: sticky; left: 8px; display: flex; flex-wrap: wrap; gap: 4px 16px; align-items: center; max-width: calc(100vw - 24px); font-size: 13px; }
  #legend svg { display: none; }
  #legend b { display: inline-block; width: 10px; height: 10px; margin-right: 5px; }
  #canvas { margin-top: 0; }
  .target-rect:focus { opacity: 1; fill: transparent; stroke: #1b2430; stroke-width: 4; outline: none; }
  @media (prefers-color-scheme: dark) { html { filter: invert(.88) hue-rotate(180deg); } }`

// Porcupine sizes each box by laying out its text, which gives 0 until a frame has been laid out itself. A canvas needs no layout.
const ruler = document.createElement('canvas').getContext('2d')
ruler.font = '14.4px Menlo, "Courier New", monospace'
SVGTextElement.prototype.getBBox = function () { return {width: ruler.measureText(this.textContent).width} }
render(data)

// Porcupine's own legend is 660 pixels wide, and does not scroll.
document.querySelector('#legend').insertAdjacentHTML('beforeend', `<span>A row for each client; time →</span>
  <span><b style="background: rgba(0, 0, 0, .5)"></b>Can take effect here</span><span><b style="background: rgba(255, 0, 0, .5)"></b>Cannot</span>
  <button>Jump to the first error</button>`)
document.querySelector('#legend button').onclick = () => document.querySelector('#jump-link').dispatchEvent(new MouseEvent('click'))

// Porcupine explains an operation only under the pointer, so the focus plays the pointer.
function offerToKeyboard(box) {
  const point = type => {
    const {left, bottom} = box.getBoundingClientRect()
    box.dispatchEvent(new MouseEvent(type, {clientX: left, clientY: bottom - 15}))
  }
  box.setAttribute('tabindex', 0)
  box.setAttribute('role', 'img')
  box.setAttribute('aria-describedby', 'explanation')
  box.setAttribute('aria-label', data.Partitions[box.dataset.partition]?.History[box.dataset.index].Description ?? '')
  box.addEventListener('focus', () => ['mouseover', 'mousemove'].forEach(point))
  box.addEventListener('blur', () => point('mouseout'))
}
document.querySelector('.tooltip').id = 'explanation'
document.querySelectorAll('.target-rect').forEach(offerToKeyboard)
