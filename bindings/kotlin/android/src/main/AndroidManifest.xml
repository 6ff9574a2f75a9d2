<?xml version="1.0" encoding="utf-8"?>
<manifest xmlns:android="http://schemas.android.com/apk/res/android">
    <application>
        <provider
            android:name="lodger.android.Installer"
            android:authorities="${applicationId}.lodger-installer"
            android:exported="false" />
    </application>
</manifest>
