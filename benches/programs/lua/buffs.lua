local EFFECTS = {
    { id = "burning", tags = { "fire", "harm" }, stat = "armour", amount = -2, turns = 4, damage = 3 },
    { id = "chilled", tags = { "frost", "harm", "slow" }, stat = "speed", amount = -3, turns = 6, damage = 0 },
    { id = "poisoned", tags = { "nature", "harm" }, stat = "power", amount = -1, turns = 9, damage = 1 },
    { id = "hasted", tags = { "magic", "boon" }, stat = "speed", amount = 4, turns = 5, damage = 0 },
    { id = "stoneskin", tags = { "nature", "boon" }, stat = "armour", amount = 6, turns = 8, damage = 0 },
    { id = "enraged", tags = { "fire", "boon" }, stat = "power", amount = 5, turns = 3, damage = 0 },
    { id = "mending", tags = { "magic", "boon" }, stat = "armour", amount = 1, turns = 7, damage = -2 },
}

local function broadcast(listeners, ...)
    for _, listener in ipairs(listeners) do listener(...) end
end

local Unit = {}
Unit.__index = Unit

function Unit:stat(which)
    local value = self.stats[which]
    for _, one in ipairs(self.buffs) do
        if one.effect.stat == which then value = value + one.effect.amount * one.stacks end
    end
    return value
end

function Unit:has_tag(wanted)
    for _, one in ipairs(self.buffs) do
        for _, tag in ipairs(one.effect.tags) do
            if tag == wanted then return true end
        end
    end
    return false
end

function Unit:apply(given)
    for _, tag in ipairs(given.tags) do
        if self.immunities[tag] then return end
    end
    for _, old in ipairs(self.buffs) do
        if old.effect.id == given.id then
            old.stacks = math.min(old.stacks + 1, 3)
            old.turns_left = given.turns
            return
        end
    end
    local added = { effect = given, turns_left = given.turns, stacks = 1 }
    table.insert(self.buffs, added)
    broadcast(self.on_buff_changed, added, true)
end

function Unit:hurt(amount)
    self.health = self.health - amount
    broadcast(self.on_hurt, amount)
end

function Unit:update()
    local buffs = self.buffs
    for _, one in ipairs(buffs) do
        if one.effect.damage ~= 0 then self:hurt(one.effect.damage * one.stacks) end
        one.turns_left = one.turns_left - 1
        if one.turns_left == 0 then broadcast(self.on_buff_changed, one, false) end
    end
    for index = #buffs, 1, -1 do
        if buffs[index].turns_left == 0 then table.remove(buffs, index) end
    end
end

---@param size integer
---@return integer
return function(size)
    local totals, units = { damage = 0, deaths = 0, changes = 0 }, {}
    local function note(changed, is_added) totals.changes = totals.changes + (is_added and 1 or changed.stacks) end
    for number = 0, 199 do
        local one = setmetatable({ health = 100, stats = { power = 10, armour = 5, speed = 8 }, immunities = {}, buffs = {} }, Unit)
        if number % 3 == 0 then one.immunities[number % 2 == 0 and "fire" or "slow"] = true end
        one.on_buff_changed = { note }
        one.on_hurt = {
            function(amount) totals.damage = totals.damage + amount end,
            function()
                if one.health <= 0 then
                    one.health = 100
                    totals.deaths = totals.deaths + 1
                end
            end,
        }
        units[number + 1] = one
    end
    local seed = 1
    for _ = 1, size do
        for _, one in ipairs(units) do
            seed = seed * 16807 % 2147483647
            local other = units[seed % 200 + 1]
            other:apply(EFFECTS[seed % 7 + 1])
            if not one:has_tag("slow") then other:hurt(math.max(one:stat("power") - other:stat("armour"), 1)) end
            one:update()
        end
    end
    return totals.damage + totals.deaths + totals.changes
end
