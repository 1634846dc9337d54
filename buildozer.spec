# The demo app for Android. docs/qa.md says how to fill source.dir.

[app]
title = dwellrank demo
package.name = demo
package.domain = org.dwellrank
version = 0.1.0

source.dir = build/phone
source.include_exts = py,kv,toml,png
icon.filename = %(source.dir)s/dwellrank_demo/app/icon.png

# With msgpack in the list, python-for-android resolves no dependencies, so sqlite-utils' own are here too.
requirements = python3,kivy,filetype,pyjnius,sqlite3,openssl,msgpack,plyer,urllib3,certifi,sqlite-utils,click,click-default-group,pluggy,python-dateutil,tzdata,sqlite-fts4,tabulate

orientation = portrait
fullscreen = 0
android.permissions = INTERNET
android.archs = arm64-v8a
# A restored backup would give two phones one visitor.
android.allow_backup = False

[buildozer]
log_level = 1
