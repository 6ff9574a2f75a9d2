package lodger.sample

import android.content.Context
import android.graphics.Color
import android.graphics.drawable.GradientDrawable
import android.view.Gravity
import android.view.View
import android.view.ViewGroup
import android.view.ViewGroup.LayoutParams.WRAP_CONTENT
import android.widget.BaseAdapter
import android.widget.FrameLayout
import android.widget.TextView

class Palette(night: Boolean) {
    val accent = Color.rgb(23, 92, 88)
    val link = if (night) Color.rgb(128, 213, 205) else accent
    val page = if (night) Color.rgb(18, 22, 22) else Color.rgb(250, 250, 247)
    val bubble = if (night) Color.rgb(42, 48, 48) else Color.rgb(232, 236, 233)
    val notice = if (night) Color.rgb(84, 62, 20) else Color.rgb(255, 236, 196)
    val text = if (night) Color.rgb(232, 236, 235) else Color.rgb(24, 28, 27)
}

class BubbleAdapter(private val context: Context, private val palette: Palette) : BaseAdapter() {
    private var bubbles = emptyList<Bubble>()

    fun show(latest: List<Bubble>) {
        if (latest == bubbles) return
        bubbles = latest
        notifyDataSetChanged()
    }

    override fun getCount() = bubbles.size

    override fun getItem(position: Int) = bubbles[position]

    override fun getItemId(position: Int) = position.toLong()

    override fun isEnabled(position: Int) = false

    override fun getView(position: Int, recycled: View?, parent: ViewGroup): View {
        val (speaker, words) = bubbles[position]
        val mine = speaker == Speaker.USER
        val row = recycled as? FrameLayout ?: FrameLayout(context).apply { addView(TextView(context)) }
        row.setPaddingRelative(
            context.dp(if (mine) 56 else 12),
            context.dp(4),
            context.dp(if (mine) 12 else 40),
            context.dp(4),
        )
        val colour =
            when (speaker) {
                Speaker.USER -> palette.accent
                Speaker.MODEL -> palette.bubble
                Speaker.NOTICE -> palette.notice
            }
        (row.getChildAt(0) as TextView).apply {
            text = words.ifEmpty { "…" }
            textSize = 16f
            background = context.rounded(colour)
            layoutParams =
                FrameLayout.LayoutParams(WRAP_CONTENT, WRAP_CONTENT, if (mine) Gravity.END else Gravity.START)
            setTextColor(if (mine) Color.WHITE else palette.text)
            setPadding(context.dp(14), context.dp(10), context.dp(14), context.dp(10))
        }
        return row
    }
}

fun Context.dp(size: Int) = (size * resources.displayMetrics.density).toInt()

fun Context.rounded(colour: Int) = GradientDrawable().apply {
    cornerRadius = dp(20).toFloat()
    setColor(colour)
}
